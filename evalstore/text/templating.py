"""The Jinja environment. Everything is escaped unless it is marked as markup."""

from functools import cache
from typing import Any

import jinja2

from evalstore.text import wording


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("evalstore.templates", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in ("amount", "day", "listing", "number", "p_clause", "p_value", "plural", "shorten", "signed"):
        environment.filters[name] = getattr(wording, name)
    return environment


def render(template: str, /, **context: Any) -> str:
    return _environment().get_template(template).render(context)
