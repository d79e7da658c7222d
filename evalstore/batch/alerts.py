"""One message when a series gets worse and one when it recovers, sent through Apprise.

A URL may hold a secret, so it is never stored or shown. Messages name it by its place in the batch file.
"""

import hashlib
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC
from typing import Any, get_args

import sqlalchemy as sa

from evalstore.batch.site import history_url
from evalstore.batch.work import Work
from evalstore.db import catalog, tables
from evalstore.db.session import Row
from evalstore.errors import EvalstoreError
from evalstore.monitor.display import state_of
from evalstore.monitor.results import Health, Series, Status
from evalstore.text.notes import Note
from evalstore.text.times import now
from evalstore.text.wording import day, inert

_severity = get_args(Health).index


@contextmanager
def _unlogged() -> Iterator[None]:
    """Apprise and urllib3 log the URLs that they are given, if a program asks for that much detail."""
    loggers = [logging.getLogger(name) for name in ("apprise", "urllib3")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _service(url: str) -> Any:
    try:
        import apprise
    except ImportError:
        raise EvalstoreError("alerts need an extra: pip install 'evalstore[notify]'") from None

    def variable(found: re.Match[str]) -> str:
        if not os.environ.get(found[1]):
            raise EvalstoreError(f"the environment has no {found[1]}")
        return os.environ[found[1]].strip()

    service = apprise.Apprise()
    if not service.add(re.sub(r"\$\{(\w+)\}", variable, url)):
        raise EvalstoreError("Apprise doesn't know it, or a part of it is missing")
    return service


def _as_plain_text(text: str) -> str:
    """Chat services would take a label such as @here, <!channel> or [a](b) for a mention or a link."""
    return re.sub(r"(@(?=\w)|<(?=\S)|\](?=\())", "\\1\N{ZERO WIDTH SPACE}", inert(text))


def _untold(earlier: Sequence[Row], status: Status) -> list[Row] | None:
    """None if a channel knows enough. Otherwise its attempts since it last heard that the series was healthy.

    So a series that goes to and fro between failing and degraded sends nothing more until it recovers.
    """
    last = max((n for n, row in enumerate(earlier) if row.delivered and row.health == "healthy"), default=-1)
    spell = [row for row in earlier[last + 1 :] if row.health != "healthy"]
    told = max((_severity(row.health) for row in spell if row.delivered), default=0)
    return spell if _severity(status.health) > told or (spell and status.health == "healthy") else None


def _message(series: Series, spell: Sequence[Row], link: str | None) -> tuple[str, str]:
    status, name = series.status, f"{series.experiment}/{series.name}"
    # An error about a file may quote one of its lines.
    why = (
        "Its newest file could not be used. The batch's output says why."
        if status.reason == "unreadable"
        else status.summary
    )
    if status.health == "healthy":
        worst = max(spell, key=lambda row: _severity(row.health))
        title = f"{name} has recovered"
        since = day(worst.since.replace(tzinfo=UTC))
        why = f"It had been {worst.health} ({worst.reason}) since {since}. It is now {state_of(status)}. {why}"
    else:
        title = f"{name} is {state_of(status)}" + (f" since {day(status.since_time)}" if status.since_time else "")
    return _as_plain_text(title), "\n".join(filter(None, [_as_plain_text(why), link]))


def _tell(work: Work, number: int, service: Any, series: Sequence[tuple[str, Series]]) -> None:
    if not series:
        return
    table = tables.alerts
    digests = [hashlib.sha256(it.encode()).hexdigest()[:4] for it in work.config.notify[:number]]
    channel = digests[-1] + "+" * digests[:-1].count(digests[-1])
    with work.database.reading() as session:
        attempts = session.rows(sa.select(table).where(table.c.channel == channel).order_by(table.c.sent_at))
    for group, it in series:
        status, key = it.status, {"experiment": it.experiment, "name": it.name}
        if (spell := _untold([row for row in attempts if row[:2] == (it.experiment, it.name)], status)) is None:
            continue
        title, body = _message(it, spell, history_url(work.config, group))
        kind = {"healthy": "success", "degraded": "warning", "failing": "failure"}[status.health]
        delivered = bool(service.notify(body, title, kind, body_format="text"))
        told = {"health": status.health, "reason": status.reason, "since": catalog.naive(status.since_time or now())}
        with work.database.writing() as session:
            session.insert_row(table, **key, **told, channel=channel, sent_at=catalog.naive(now()), delivered=delivered)
        if delivered:
            work.notes.append(Note("alert_sent", f"Sent to notify's URL {number}: {title}."))
        else:
            work.errors.append(f"notify's URL {number} didn't take the alert that {title}. The next batch tries again.")


def send_alerts(work: Work, series: Mapping[str, Sequence[Series]]) -> None:
    """`series` are by the name of their history on the site. Each URL is looked over, even with nothing to send."""
    watched = [(group, it) for group, members in series.items() for it in members]
    for number, url in enumerate(work.config.notify, 1):
        try:
            with _unlogged():
                _tell(work, number, _service(url), watched)
        except EvalstoreError as error:
            work.errors.append(f"notify's URL {number} can't be used: {error.template.rstrip('.')}.")
