import io

from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from evalstore.interface.blocks import Grid
from evalstore.interface.display import span
from evalstore.interface.terminal import _print_grid

TEXTS = st.sampled_from(
    ["a", "b" * 10, "c" * 11, "d" * 12, "e" * 13, "f" * 70, "[red]x[/red]", ":smile:", "日本語" * 5]
)


@settings(max_examples=60)
@given(st.lists(st.tuples(TEXTS, TEXTS, TEXTS), min_size=1, max_size=6), st.integers(20, 120))
def test_at_any_width_each_number_is_whole_and_beside_the_start_of_its_text(texts, width):
    rows = [[*row, f"{number}.123456789"] for number, row in enumerate(texts)]
    console = Console(file=io.StringIO(), width=width)
    _print_grid(console, Grid(["x", "y", "z", "value"], rows, "lllr"))
    lines = [line.split() for line in console.file.getvalue().splitlines() if ".1" in line]
    assert [line[-1] for line in lines] == [row[-1] for row in rows]
    for line, row in zip(lines, rows, strict=True):
        assert all(text.startswith(shown) for text, shown in zip(row, line, strict=True))


def test_an_interval_that_was_cut_short_of_zero_does_not_seem_to_hold_it():
    assert span(-0.5, -1e-15, sign=True) == "−0.5000 to −0.0000"
    assert span(-0.5, 0.0, sign=True) == "−0.5000 to 0.0000"
