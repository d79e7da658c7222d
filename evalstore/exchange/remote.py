"""A folder or bucket of bundles. A bundle exists once its manifest does, which is written last and all at once."""

import logging
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import fsspec
from fsspec.implementations.local import LocalFileSystem

from evalstore.errors import EvalstoreError
from evalstore.exchange import bundles
from evalstore.exchange.bundles import MANIFEST, BundleError, File, Key, Manifest, damaged
from evalstore.text.output import PathLike

log = logging.getLogger("evalstore")
T = TypeVar("T")
R = TypeVar("R")

_REQUESTS = 16  # at once, to a bucket
# A URL's user and password, and its query, which is where a signature goes.
_SECRETS = re.compile(r"(?<=://)[^\s]*(?=@)|(?<=\?)\S+")


def is_url(place: object) -> bool:
    return isinstance(place, str) and "://" in place


def without_secrets(text: str, url: str) -> str:
    """`text` with whatever in `url` may be a credential starred out."""
    for secret in _SECRETS.findall(url) if is_url(url) else ():
        password = secret.partition(":")[2]
        for part in filter(None, [secret, password, unquote(password)]):
            text = text.replace(part, "***")
    return text


class Remote:
    def __init__(self, place: PathLike, name: str | None = None) -> None:
        """`name` is what messages call it."""
        self._url = str(place)
        if not self._url.strip():
            raise EvalstoreError("The remote's name is empty. Give a folder, or a URL such as s3://bucket/evals.")
        self.name = name or without_secrets(self._url, self._url)
        self._files: Any = LocalFileSystem()
        with self._reaching("open"):
            if is_url(place):
                self._files, root = fsspec.url_to_fs(place, skip_instance_cache=True)
            else:
                root = Path(place).expanduser().absolute().as_posix()
        self._root = root.rstrip("/")
        # Buckets have no folders, show an object only once it is whole, and take many requests at once.
        self._is_bucket = bool(self._files.async_impl)

    @contextmanager
    def _reaching(self, verb: str) -> Iterator[None]:
        """Each file system has exceptions of its own, and may put the URL in them."""
        try:
            yield
        except EvalstoreError:
            raise
        except Exception as error:
            cause = without_secrets(getattr(error, "strerror", None) or str(error) or type(error).__name__, self._url)
            if isinstance(error, ImportError) and self._url.startswith("s3"):
                cause = "S3 needs an extra: pip install 'evalstore[s3]'"
            raise EvalstoreError(f"Can't {verb} {self.name}: {cause.rstrip('.')}.") from None

    def each(self, work: Callable[[T], R], items: Sequence[T], doing: str, *, in_order: bool = False) -> list[R]:
        """Do `work` for every item, several at a time where that saves waiting, and show how far it is."""
        pool, done = ThreadPoolExecutor(_REQUESTS), list[R]()
        try:
            for result in (pool.map if self._is_bucket and not in_order else map)(work, items):
                done.append(result)
                log.info("%s %s of %s", doing, f"{len(done):,}", f"{len(items):,}")
        finally:
            pool.shutdown(cancel_futures=True)
        return done

    def exists(self) -> bool:
        with self._reaching("read"):
            return bool(self._files.exists(self._root))

    def keys(self) -> set[Key]:
        """The complete bundles. They are listed in the reverse of a push's order, so none is seen before its base."""
        log.info("Listing %s", self.name)
        found: list[str] = []
        with self._reaching("read"):
            self._files.invalidate_cache()  # Other writers are at work, so an earlier listing won't do.
            if self._files.isfile(self._root):
                raise EvalstoreError(f"{self.name} is a file, and a remote is a folder.")
            for kind in (bundles.CHANGES, bundles.ADOPTED, bundles.RUNS, bundles.TRUTH):
                found += self._paths(f"{self._root}/{kind}")
        keys = (Key.of_manifest(path.removeprefix(f"{self._root}/")) for path in found)
        return {key for key in keys if key}

    def _paths(self, folder: str) -> Iterable[str]:
        def unless_gone(error: OSError) -> None:
            """A folder that can't be read is not an empty one."""
            if not isinstance(error, FileNotFoundError):
                raise error

        if self._is_bucket:
            return list(self._files.find(folder))
        return [f"{path}/{name}" for path, _, names in self._files.walk(folder, on_error=unless_gone) for name in names]

    def manifest(self, key: Key, kind: Any) -> Any:
        with self._reaching("read"), self._of_one_bundle(MANIFEST):
            content = self._files.cat_file(f"{self._root}/{key}/{MANIFEST}")
        return bundles.decode(key, content, kind)

    @contextmanager
    def _of_one_bundle(self, name: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, IsADirectoryError):
            raise damaged(f"{name} is missing") from None
        except PermissionError:
            raise BundleError(f"can't be read: permission for {name} is denied.") from None

    def download(self, manifest: Manifest, folder: Path) -> dict[str, Path]:
        """A copy of each table, known to be as it was written."""
        copies = {}
        for table, file in manifest.files.items():
            copies[table] = copy = folder / f"{uuid.uuid4().hex}.parquet"
            with self._reaching("read"), self._of_one_bundle(file.name(table)):
                self._files.get_file(f"{self._root}/{manifest.key}/{file.name(table)}", str(copy))
            if File.of(copy) != file:
                raise damaged(f"{file.name(table)} doesn't match its checksum")
        return copies

    def upload(self, key: Key, folder: Path) -> None:
        """Copy the bundle that is laid out in `folder`."""
        target = f"{self._root}/{key}"
        with self._reaching("write to"):
            if not self._is_bucket:
                self._files.makedirs(target, exist_ok=True)
            for path in sorted(folder.iterdir(), key=lambda path: path.name == MANIFEST):
                if self._is_bucket:
                    self._files.put_file(str(path), f"{target}/{path.name}")
                else:
                    draft = f"{target}/.{uuid.uuid4().hex}.tmp"
                    self._files.put_file(str(path), draft)
                    self._files.mv(draft, f"{target}/{path.name}")
