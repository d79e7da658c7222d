"""Output files, which appear whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evalstore.errors import EvalstoreError

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write to, and move it over `path` once it is complete."""
    if path.exists() and not path.is_file():
        raise EvalstoreError(f"{path} is a folder or a device. Name a file to write.")
    target = path.resolve()
    draft = target.with_name(f".evalstore-{uuid.uuid4().hex[:12]}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
            Path(f"{draft}.wal").unlink(missing_ok=True)
    except OSError as error:
        raise EvalstoreError(f"Can't write {path}: {error.strerror}. Any earlier file there is unchanged.") from error


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
