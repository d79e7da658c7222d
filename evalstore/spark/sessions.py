"""Finding or starting a Spark session. One that we did not start is never stopped or reconfigured."""

import os
import shutil
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag

_PATIENCE = 10


@dataclass
class _Started:
    """The session that we started in this process, which has room for one, and how many calls are using it."""

    session: Any = None
    users: int = 0


_STARTED = _Started()
_LOCK = threading.RLock()


@contextmanager
def _quietly() -> Iterator[None]:
    with _LOCK, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # No data frame is made here.
        yield


def _start(url: str) -> Any:
    from pyspark.sql import SparkSession

    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise EvalstoreError(
            f"{flag('--spark')} needs Java 17 or later, and there is none. Install a JDK, or set JAVA_HOME."
        )
    settings = {"spark.ui.showConsoleProgress": "false", "spark.log.level": "OFF"}
    if url.startswith("local"):
        settings |= dict.fromkeys(("spark.driver.bindAddress", "spark.driver.host"), "127.0.0.1")
        settings |= {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "8"}
    return SparkSession.builder.master(url).appName("evalstore").config(map=settings).getOrCreate()


@contextmanager
def _classic(url: str) -> Iterator[Any]:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    with _quietly():
        # The active session belongs to one thread, but the context to the whole process.
        context = SparkContext._active_spark_context
        if context is None:
            _STARTED.session, _STARTED.users = _start(url), 0
        is_ours = context is None or (_STARTED.session is not None and context is _STARTED.session.sparkContext)
        _STARTED.users += is_ours
        spark = _STARTED.session if is_ours else SparkSession.getActiveSession() or SparkSession.builder.getOrCreate()
    try:
        yield spark
    finally:
        with _LOCK:
            _STARTED.users -= is_ours
            if is_ours and not _STARTED.users:
                _STARTED.session = None
                spark.stop()


def _require_server(channel_builder: Any) -> None:
    """Spark's own client would go on retrying, without a word, for ten minutes."""
    import grpc

    with channel_builder.toChannel() as channel:
        try:
            grpc.channel_ready_future(channel).result(timeout=_PATIENCE)
        except grpc.FutureTimeoutError:
            raise EvalstoreError(
                f"No Spark Connect server answered at {channel_builder.endpoint} within {_PATIENCE} s. Check the URL."
            ) from None


def _is_named_by(client: Any, channel: Any) -> bool:
    """Whether a running session has the URL's address, and whatever token, user or session that names."""
    own = {**client._builder._params, "session_id": client._session_id, "user_id": client._user_id}
    return bool(client._builder.endpoint == channel.endpoint and channel._params.items() <= own.items())


@contextmanager
def _remote(url: str) -> Iterator[Any]:
    with _quietly():
        from pyspark.errors import PySparkException
        from pyspark.sql.connect.client import DefaultChannelBuilder
        from pyspark.sql.connect.session import SparkSession

    channel, running = DefaultChannelBuilder(url), None
    with suppress(PySparkException):
        running = SparkSession.active()
    if running is not None and _is_named_by(running.client, channel):
        yield running  # It may hold the credentials for the files.
        return
    _require_server(channel)
    # The builder would make this the process's default session, and `stop` would end a local server of the user's.
    spark = SparkSession(channel)
    try:
        yield spark
    finally:
        with suppress(PySparkException):
            if channel.session_id is None:  # One that the URL names is somebody's own.
                spark.client.release_session()
        spark.client.close()


@contextmanager
def spark_session(url: str) -> Iterator[Any]:
    """`url` is a master URL, or sc:// for Spark Connect. Spark's errors become ours."""
    opener: Callable[[str], Any] = _remote if url.startswith("sc://") else _classic
    try:
        with _quietly():
            import pyspark.sql
            import pyspark.testing.utils  # noqa: F401 (it would warn when the first query imports it)
            from py4j.protocol import Py4JError
            from pyspark.errors import PySparkException
    except ImportError:
        raise EvalstoreError(
            f"{flag('--spark')} needs pyspark. Install evalstore with its extra: pip install '.[spark]'"
        ) from None
    try:
        with opener(url) as spark:
            yield spark
    except (PySparkException, Py4JError) as error:
        raise EvalstoreError(
            f"Spark stopped: {first_lines(error)} Check the URL, and that the cluster can read the files as Parquet."
        ) from error


def first_lines(error: Exception) -> str:
    message = str(error).partition("JVM stacktrace")[0]
    lines = [line.strip(": ") for line in message.splitlines() if line.strip() and not line.startswith("\t")]
    return " ".join(lines[:2])[:400]
