"""The images and audio that examples name. No other file is ever served."""

from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import urlencode

_IMAGES = {it: f"image/{it}" for it in ("png", "jpeg", "gif", "webp", "avif", "bmp")}
_SOUNDS = {it: f"audio/{it}" for it in ("wav", "flac", "ogg")}
_TYPES = _IMAGES | _SOUNDS | {"jpg": "image/jpeg", "mp3": "audio/mpeg", "m4a": "audio/mp4", "opus": "audio/ogg"}


class MediaLink(NamedTuple):
    href: str
    is_image: bool


def type_of(path: PurePath) -> str | None:
    return _TYPES.get(path.suffix[1:].lower())


class Media:
    def __init__(self, folder: Path | None) -> None:
        self.folder = folder and folder.expanduser().resolve()

    def file(self, path: str) -> Path | None:
        """Links are followed first, so one that leads out of the folder leads nowhere."""
        # Windows would contact another machine just to resolve a path that names it.
        if self.folder is None or not type_of(PurePath(path)) or path.replace("\\", "/").startswith("//"):
            return None
        try:
            found = (self.folder / path).resolve()
            return found if found.is_relative_to(self.folder) and found.is_file() else None
        except (OSError, ValueError, RuntimeError):
            return None

    def link(self, text: str) -> MediaLink | None:
        if self.file(path := text.strip()) is None:
            return None
        return MediaLink(f"/media?{urlencode({'path': path})}", str(type_of(PurePath(path))).startswith("image"))
