"""The demo as text."""

from evalstore.demo.results import Demo
from evalstore.interface.blocks import Block, Grid, Line, blocks_of


@blocks_of.register
def _demo(result: Demo, everything: bool) -> list[Block]:
    places = [
        ["a report on a sweep (simulated)", result.report],
        ["a report on real runs on digits", result.digits_report],
        ["the nightly site (simulated)", result.site],
        ["the store, for --store", result.store],
    ]
    return [
        Line(result.answer, True),
        Grid(["to see", "open"], places, "l"),
        Line("To browse it all, with the digits as pictures:"),
        Grid([], [[result.serve]], "l"),
    ]
