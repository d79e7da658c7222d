"""The Jinja environment. Everything is escaped, and its control characters spelled out, unless it is markup."""

import re
from functools import cache
from importlib import resources
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup, escape

from evalstore.text import wording

_IMPORT = re.compile(r'^import [^;]*?"\./([\w-]+)\.js";\n', re.MULTILINE)


@cache
def _source(folder: str, name: str) -> str:
    return resources.files("evalstore.templates").joinpath(folder, name).read_text(encoding="utf-8")


def _styles(*names: str) -> Markup:
    text = "".join(_source("styles", f"{name}.css") for name in names)
    return Markup(re.sub(r"(?:/\*.*?\*/|\s)+", " ", text, flags=re.DOTALL))


def _script(*names: str) -> Markup:
    """Modules as one script, each after those that it imports. A page is one file, so it can't fetch them."""
    modules: dict[str, str] = {}

    def add(name: str) -> None:
        source = _source("scripts", f"{name}.js")
        for imported in _IMPORT.findall(source):
            add(imported)
        modules.setdefault(name, re.sub("^export ", "", _IMPORT.sub("", source), flags=re.MULTILINE))

    for name in names:
        add(name)
    return Markup("\n".join(modules.values()))


def _visible(value: Any) -> Any:
    """Applied to whatever a template prints, so that no label can hide a character or reverse the text after it."""
    return wording.inert(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _prose(text: str) -> Markup:
    """Running text, which keeps its line breaks."""
    return escape(wording.inert(text, keep="\n\t"))


def _breakable(name: str) -> Markup:
    """A name that a narrow column may break after its underscores, slashes and dots."""
    return Markup("<wbr>").join(re.split(r"(?<=[_/.])(?=\D)", wording.inert(name)))


def _commands(text: str) -> Markup:
    """A sentence whose commands stand in backticks."""
    parts = re.split(r"`(evalstore [^`]*)`", wording.inert(text))
    return Markup().join(Markup("<code>{}</code>").format(it) if n % 2 else it for n, it in enumerate(parts))


def _abridged(name: str, width: int) -> str:
    """Cut in the middle, since names that start alike differ at their ends."""
    return name if len(name) <= width else f"{name[: width // 3]}…{name[width // 3 + 1 - width :]}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("evalstore.templates", "."),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in ("amount", "day", "listing", "number", "p_value", "percent", "plural", "shorten", "signed"):
        environment.filters[name] = getattr(wording, name)
    environment.filters |= {"prose": _prose, "commands": _commands, "abridged": _abridged, "breakable": _breakable}
    environment.filters["coded"] = lambda text: quote(text or "", safe="")
    # Only a page of the app has the last two.
    environment.globals |= {"styles": _styles, "script": _script, "app": None, "nonce": None}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False, "allow_nan": False}
    return environment


def render(template: str, /, **context: Any) -> str:
    return _environment().get_template(template).render(context)
