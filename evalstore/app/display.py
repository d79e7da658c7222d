"""A running app as text."""

from evalstore.app.results import Serving
from evalstore.interface.blocks import Block, Grid, Line, blocks_of


@blocks_of.register
def _serving(result: Serving, everything: bool) -> list[Block]:
    return [
        Line("The app runs until you press Ctrl-C. Whoever has this address can use it:"),
        Grid([], [[result.url]], "l"),
    ]
