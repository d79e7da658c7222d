"""The site's folder. Each page carries a mark, by which a later batch knows that it is its own and still current."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import evalstore
from evalstore.text.output import write_text

# The mark names the page's own path, so a copy that someone keeps under another name is theirs.
_MARK = "<!-- evalstore site page {} {} -->"


class Pages:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.wanted: set[str] = set()

    def _start(self, name: str) -> str:
        try:
            with (self.root / name).open("rb") as file:
                return file.read(1024).decode(errors="replace")
        except OSError:
            return ""

    def write(self, name: str, render: Callable[[], str], inputs: object = None) -> None:
        """A page whose `inputs` are given, and are the same as last time, is left as it is."""
        mark = _MARK.format(name, hashlib.sha256(repr([evalstore.__version__, inputs]).encode()).hexdigest()[:16])
        if inputs is None or mark not in self._start(name):
            doctype, _, rest = render().partition("\n")
            write_text(self.root / name, f"{doctype}\n{mark}\n{rest}")
        self.wanted.add(name)

    def remove_the_rest(self) -> None:
        for path in list(self.root.glob("*/*.html")):
            name = path.relative_to(self.root).as_posix()
            if name not in self.wanted and _MARK.partition("{}")[0] + name + " " in self._start(name):
                path.unlink()
                with suppress(OSError):
                    path.parent.rmdir()
