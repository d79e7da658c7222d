"""Vega-Lite specs to inline SVG. Colours are the page's CSS variables, so a chart follows light and dark."""

import re
from collections.abc import Sequence
from typing import Any

import vl_convert
from markupsafe import Markup

from evalstore.text.wording import inert, shorten

Spec = dict[str, Any]

INK, MUTED, GOOD, BAD = "var(--ink)", "var(--muted)", "var(--good)", "var(--bad)"
# Lines differ in their dashes too, never in colour alone.
DASHES = ([1, 0], [7, 3], [2, 2], [9, 3, 2, 3], [4, 4], [12, 4], [1, 4], [5, 2, 1, 2, 1, 2])
COLOURS = tuple(f"var(--series-{index})" for index in range(len(DASHES)))

_CONFIG = {
    "background": None,
    "font": "Helvetica, Arial, sans-serif",
    "aria": False,
    "view": {"stroke": None},
    "axis": {
        "labelColor": MUTED,
        "titleColor": MUTED,
        "gridColor": "var(--grid)",
        "domainColor": "var(--line)",
        "tickColor": "var(--line)",
        "labelFontSize": 12,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
    },
    "text": {"fontSize": 12, "color": INK},
}


def label(text: str, width: int = 28) -> str:
    return shorten(inert(text), width)


def layer(mark: Spec, rows: Sequence[Spec], **encoding: Any) -> Spec:
    return {"mark": mark, "data": {"values": list(rows)}, "encoding": encoding}


def number_on(field: str, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", **more}


def series_style(count: int) -> Spec:
    """Colour and dashes by the field `series`, a number from 0. The page draws the legend."""
    shared = {"field": "series", "type": "nominal", "legend": None}
    domain = list(range(count))
    return {
        "color": shared | {"scale": {"domain": domain, "range": list(COLOURS[:count])}},
        "strokeDash": shared | {"scale": {"domain": domain, "range": list(DASHES[:count])}},
    }


def draw(layers: Sequence[Spec], width: int, height: int, description: str) -> Markup:
    spec = {
        "width": width,
        "height": height,
        "padding": 8,
        "config": _CONFIG,
        "layer": [part for part in layers if part["data"]["values"]],
    }
    if not spec["layer"]:
        return Markup()
    # Vega escapes the text that it draws. Of its root element only the size is kept, and of its classes none.
    root, _, body = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).partition(">")
    size = re.search(r'width="[\d.]+" height="[\d.]+" viewBox="[^"]+"', root)
    assert size is not None
    body = re.sub(r"<[^<>]+>", lambda tag: re.sub(r' (class|pointer-events|aria-hidden)="[^"]*"', "", tag[0]), body)
    return Markup('<svg role="img" aria-label="{}" {}>{}').format(description, Markup(size[0]), Markup(body))
