"""The options of `serve`."""

from dataclasses import dataclass
from pathlib import Path

from evalstore.errors import EvalstoreError
from evalstore.interface.options import Options, option
from evalstore.interface.values import PATH, SWITCH, TEXT, integer

USUAL_PORT = 8765
# The app stays open beside other work, so its engine spills to disk sooner than a command's.
MEMORY_LIMIT = "400MB"


@dataclass(frozen=True)
class ServeOptions(Options):
    command = "serve"

    port: int | None = option(integer(0, 65535), "N", f"0 takes any free one. Default: {USUAL_PORT}, if that is free.")
    host: str = option(TEXT, "H", "The address to listen on. Default: 127.0.0.1, this machine alone.", "127.0.0.1")
    no_open: bool = option(SWITCH, "", "Don't open a browser.", False)
    read_only: bool = option(SWITCH, "", "Refuse every change to the store.", False)
    media: Path | None = option(PATH, "DIR", "Show the images and audio in this folder that kept columns name.")

    def check(self) -> None:
        if self.media is not None and not self.media.expanduser().is_dir():
            raise EvalstoreError(f"{self.flag('media')} needs a folder, and {self.media} is none.")
