"""The manual's examples run, and say what the product says."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import typer.main

from evalstore.batch.config import load
from evalstore.cli import app
from tests.helpers import ROOT, cli, write

PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]
}
COMMANDS = typer.main.get_command(app).commands


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def test_the_readme_s_commands():
    shutil.copytree(ROOT / "evalstore/demo/digits", "evalstore-demo/digits")

    def plain(text):
        # The last digits of a resampled number depend on NumPy's version.
        return re.sub(r"(?<=\d\.\d\d)\d+", "", " ".join(text.split()))

    for line in (blocks("README.md", "console")[0] + blocks("README.md", "sh")[1]).splitlines():
        if line.startswith("evalstore serve"):  # It doesn't end, and has tests of its own.
            continue
        if line.startswith(("$ ", "evalstore ")):
            words = shlex.split(line.removeprefix("$ "), comments=True)[1:]
            done = cli(*(found for word in words for found in sorted(Path().glob(word)) or [word]))
            assert done.exit_code == 0, words
        else:
            assert plain(line) in plain(done.stdout)
    assert Path("report.html").stat().st_size > 10_000


@pytest.mark.parametrize("page", [page for page in sorted(PAGES) if blocks(page, "python")])
def test_python_examples(page):
    for block in blocks(page, "python"):
        assert runpy.run_path(str(write("example.py", block)))["store"].runs()


@pytest.mark.parametrize("page", ["docs/tasks.md", "docs/test-sets.md", "docs/raters.md"])
def test_worked_examples(page):
    for name, content in re.findall(r"(?:^|, )`(\w+\.\w+)`[^\n]*:\n\n```\w+\n(.*?)^```", PAGES[page], re.S | re.M):
        write(name, content)
    sessions = blocks(page, "console")
    assert len(sessions) >= 3
    for session in sessions:
        for line in session.splitlines():
            if line.startswith("$ "):
                printed = [" ".join(row.split()) for row in cli(*shlex.split(line)[2:]).stdout.splitlines()]
            else:
                assert line in printed


def test_the_batch_file():
    (job,) = load(write("nightly.toml", *blocks("docs/monitoring.md", "toml"))).jobs
    assert (job.rules.baseline, job.max_age.total_seconds()) == ("last-pass", 29 * 3600)


def test_every_command_is_listed_and_every_option_named_exists():
    assert [name for name in COMMANDS if f"| `{name}" not in PAGES["docs/commands.md"]] == []
    known = {flag for command in COMMANDS.values() for option in command.params for flag in option.opts}
    prose = re.sub(
        r"```yaml.*?```|gh release[^`]*|ARGS=\"[^\"]*\"|mypy --strict|python -m benchmarks[^`\n]*",
        "",
        "".join(PAGES.values()),
        flags=re.DOTALL,
    )
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", prose)) - known <= {"--help"}


def test_the_metrics_page_is_the_registry_s():
    assert runpy.run_path(str(ROOT / "tools/make_metrics.py"))["page"]() == PAGES["docs/metrics.md"]


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links(page):
    for target, heading in re.findall(r"\]\(([^)#:]*)(?:#([\w-]+))?\)", PAGES[page]):
        path = (ROOT / page).parent / (target or Path(page).name)
        assert path.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
