"""One request, as a page's function sees it."""

import math
import os
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from starlette.datastructures import QueryParams
from starlette.responses import RedirectResponse, Response

import evalstore
from evalstore.app import addresses
from evalstore.app.guard import html
from evalstore.app.jobs import CURRENT, Jobs
from evalstore.app.media import Media
from evalstore.errors import EvalstoreError
from evalstore.interface.runs import Run
from evalstore.interface.values import whole
from evalstore.text.templating import render

T = TypeVar("T")
_KEPT_RESULTS = 12
# Whether a series is overdue changes with the time alone.
_KEPT_SECONDS = 60


@dataclass(frozen=True)
class Site:
    store: "evalstore.Store"
    jobs: Jobs
    media: Media
    read_only: bool
    # The latest results with the store's revision, their time and their warnings, by the call that gave them.
    results: dict[str, tuple[object, float, list[str], Any]] = field(default_factory=dict)


class Paging(NamedTuple):
    page: int
    size: int

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.size

    def last(self, total: int) -> int:
        return max(math.ceil(total / self.size), 1)

    def of(self, rows: Sequence[T]) -> Sequence[T]:
        return rows[self.offset : self.offset + self.size]


class Visit:
    address = staticmethod(addresses.address)

    def __init__(self, site: Site, path: str, query: QueryParams, form: QueryParams) -> None:
        self.site, self.store, self.path, self.form = site, site.store, path, form
        self.query = QueryParams([(key, value) for key, value in query.multi_items() if value and key != "token"])
        self.commands: list[str] = []
        # Why a change that was asked for was not made.
        self.problem: str | None = None
        self.notices: list[str] = []

    def here(self, **changes: Any) -> str:
        """This address with some of its parameters changed. That leads to a list's first page."""
        own = {key: self.query.getlist(key) for key in self.query if key != "page"}
        return addresses.address(self.path, **own | changes)

    def required(self, key: str) -> str:
        if key not in self.query:
            raise EvalstoreError(f"This address lacks its {key}. It may have been cut short.")
        return self.query[key]

    def options(self, command: str, *names: str) -> dict[str, Any]:
        """Those of a command's options that the address gives. None that names a file may be among the `names`."""
        declared, given = addresses.declared(command), [name for name in names if name in self.query]
        return {it: self.query.getlist(it) if declared[it].type.shell == list[str] else self.query[it] for it in given}

    def runs(self) -> list[Run]:
        """A group's box in a list of runs picks several ids at once."""
        names = [it for text in self.query.getlist("run") for it in (text.split() if text[0] == "@" else [text])]
        return self.ask(self.store.find, *dict.fromkeys(names)) if names else []

    def paging(self, size: int) -> Paging:
        return Paging(whole(self.query.get("page", 1), "The page", 1, 10**7), size)

    def ask(self, method: Callable[..., T], /, *arguments: Any, **options: Any) -> T:
        """Call a method of the store, unless it has just given its answer to this and the store is still the same."""
        call = repr([method.__name__, addresses.words(arguments), options])
        return self.kept(call, lambda: method(*arguments, **options))

    def test_set(self, name: str) -> "evalstore.TruthHistory":
        return self.kept(repr(["truth", name]), lambda: self.store.truth(name))

    def kept(self, call: str, work: Callable[[], T]) -> T:
        results, warnings, revision = self.site.results, CURRENT.get().warnings, self.store.revision()
        found = results.pop(call, None)
        if found is None or found[0] != revision or time.monotonic() - found[1] > _KEPT_SECONDS:
            before, result = len(warnings), work()
            found = revision, time.monotonic(), warnings[before:], result
        warnings += found[2]
        results[call] = found
        for oldest in list(results)[:-_KEPT_RESULTS]:
            results.pop(oldest, None)
        return cast(T, found[3])

    def command(self, name: str, /, *arguments: Any, **options: Any) -> str:
        is_default = self.store.path == Path("evalstore.duckdb") and not os.environ.get("EVALSTORE_STORE")
        return addresses.command_line(name, arguments, options, None if is_default else str(self.store.path))

    def shows(self, name: str, /, *arguments: Any, **options: Any) -> None:
        """Name a command that gives what the page shows."""
        if (line := self.command(name, *arguments, **options)) not in self.commands:
            self.commands.append(line)

    def drawn(self, draw: Callable[[Mapping[str, Any]], str], status: int = 200) -> Response:
        """`draw` takes what a template needs in order to be a page of the app."""
        nonce, job = secrets.token_urlsafe(), CURRENT.get(None)
        context = {
            "app": self,
            "nonce": nonce,
            "warnings": list(dict.fromkeys([*self.notices, *(job.warnings if job else ())])),
        }
        return html(draw(context), nonce, 400 if self.problem and status == 200 else status)

    def page(self, template: str, /, status: int = 200, **context: Any) -> Response:
        return self.drawn(lambda own: render(f"app/{template}.html", **own, **context), status)


def go_to(address: str) -> Response:
    return RedirectResponse(address, 303)
