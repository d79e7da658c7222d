"""The manual's examples run, and print what the manual shows.

Every page follows one convention. Its blocks are taken in order, in a folder of the page's own:

- A block after a line that ends with "`NAME.EXT`:" is written to that file.
- A link such as [`NAME.EXT`](PATH) to a file of the tests copies that file.
- A `python` block is run. Those of one page share their variables.
- In a `console` block, a line that begins with `$` is a command. It must exit with 0, or as its comment `# exits 1`
  says. The lines under it must be lines of its output, in that order, where `...` stands for any text. It may give no
  warning that isn't shown.
- The commands of an `sh` block need a server or a cluster, or never end. They are parsed, and not run.
- A `toml` block that names no file holds lines for the page's batch file, which must still load with them.
"""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import typer.main

from evalstore.batch import config
from evalstore.cli.commands import app
from evalstore.demo import write_nights, write_sweep
from tests.helpers import ROOT, cli, write

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")])
}
GUIDES = [page for page in PAGES if page.startswith("docs/guides/")]
COMMANDS = typer.main.get_command(app).commands
BLOCK = re.compile(r"(?:`([\w/-]+\.\w+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
REFERENCE = runpy.run_path(str(ROOT / "tools/make_reference.py"))


def pages_with(*languages):
    return [page for page, text in PAGES.items() if any(f"```{language}\n" in text for language in languages)]


def unrun_commands(page):
    script = "".join(text for _, language, text in BLOCK.findall(PAGES[page]) if language == "sh")
    return re.findall(r"^evalstore (.*)", script.replace("\\\n", ""), re.MULTILINE)


def write_demo_files():
    """The files that `evalstore demo` leaves to ingest. Its store and pages take long, and have tests of their own."""
    shutil.copytree(ROOT / "evalstore/demo/digits", "evalstore-demo/digits")
    write_nights(Path("evalstore-demo/tickets/prod"))
    write_sweep(Path("evalstore-demo/sweep.csv"))


def plain(line):
    """A line without its alignment, or the last digits of resampled numbers, which depend on NumPy's version."""
    number = r"[+−]?\d\.\d+"
    resampled = rf"{number} to {number}( {number})?|about \d,\d+(?= examples)"
    return re.sub(resampled, lambda it: re.sub(r"(?<=\.\d\d)\d+|(?<=,)\d+", "", it[0]), " ".join(line.split()))


def run_command(command, shown):
    program, *words = shlex.split(command, comments=True)
    assert program == "evalstore"
    if words == ["demo"] and not shown:
        write_demo_files()
        return
    done = cli(*(found for word in words for found in ("*." in word and sorted(Path().glob(word))) or [word]))
    told = f"$ {command}\n{done.output}"
    assert done.exit_code == int(command.partition("# exits ")[2] or 0), told
    printed = map(plain, done.output.splitlines())
    for line in filter(None, map(plain, shown)):
        pattern = ".*".join(re.escape(part.strip()) for part in line.split("..."))
        assert any(re.fullmatch(pattern, row) for row in printed), f"{line!r} is not in\n{told}"
    assert done.stderr.count("warning:") == sum(line.startswith("warning:") for line in shown), told
    if "-o" in words:
        output = Path(words[words.index("-o") + 1])
        assert output.stat().st_size > (10_000 if output.suffix == ".html" else 0)


def load_with(lines):
    """Keys of the top go before the batch file's text, and others at its end."""
    (text,) = (path.read_text(encoding="utf-8") for path in Path().glob("*.toml"))
    at_top = lines.split()[0] in REFERENCE["TOP_KEYS"]
    assert config.load(write("longer/batch.toml", lines + text if at_top else text + lines)).jobs


@pytest.mark.parametrize("page", pages_with("console", "python"))
def test_the_examples_print_what_is_shown(page, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    for name, target in re.findall(r"\[`([\w.]+)`\]\(([./]*tests/[^)]+)\)", PAGES[page]):
        shutil.copy((ROOT / page).parent / target, name)
    variables = {}
    for name, language, text in BLOCK.findall(PAGES[page]):
        if language == "console":
            before, *commands = re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)
            assert not before
            for command, *shown in map(str.splitlines, commands):
                run_command(command, shown)
        elif language == "python":
            variables = runpy.run_path(str(write("example.py", text)), variables)
        elif name:
            write(name, text)
        elif language == "toml":
            load_with(text)


@pytest.mark.parametrize("page", [page for page in PAGES if unrun_commands(page)])
def test_the_commands_that_are_not_run_can_be_parsed(page):
    for line in unrun_commands(page):
        name, *words = shlex.split(line, comments=True)
        assert COMMANDS[name].make_context(name, words).args == [], line


def test_every_guide_has_examples_that_run_and_is_listed_in_the_readme():
    assert GUIDES
    assert [page for page in GUIDES if page not in pages_with("console") or f"({page})" not in PAGES["README.md"]] == []


@pytest.mark.slow
def test_the_demo_s_files_bring_no_warning(store):
    write_demo_files()
    one_run = "select * from source qualify dense_rank() over (order by model, seed) = 1"
    runs = [
        *store.ingest(sorted(Path().glob("evalstore-demo/digits/*.csv")), score="p_*", slice="ink"),
        store.ingest(max(Path("evalstore-demo/tickets/prod").iterdir()), slice="region"),
        store.ingest("evalstore-demo/sweep.csv", query=one_run, score="p_*", slice="channel", measure="latency_ms"),
    ]
    assert [run.warnings for run in runs] == [()] * 7


def test_the_reference_is_what_the_declarations_give():
    committed = {Path(page).name: text for page, text in PAGES.items() if page.startswith("docs/reference/")}
    assert committed == REFERENCE["pages"](), "Run `make generate`."


def test_the_reference_has_every_command():
    assert [name for name in COMMANDS if f"\n### {name}\n" not in PAGES["docs/reference/commands.md"]] == []


@pytest.mark.parametrize(
    ("heading", "before"),
    [("At the top", ""), ("In a job", "[[job]]\n"), ("In a job's check", "[[job]]\nfiles = 'a'\n[job.check]\n")],
)
def test_the_reference_has_the_keys_that_a_batch_file_takes(heading, before, monkeypatch):
    monkeypatch.setattr(config, "listing", lambda keys, _: " ".join(keys))
    with pytest.raises(config.EvalstoreError, match="The keys are") as refusal:
        config.load(write("batch.toml", before + "zzzzzz = 1"))
    section = PAGES["docs/reference/batch-file.md"].partition(f"## {heading}\n")[2].partition("\n## ")[0]
    taken = str(refusal.value).partition("The keys are ")[2].rstrip(".").split()
    assert sorted(re.findall(r"^\| `(\w+)`", section, re.MULTILINE)) == sorted(taken)


def test_every_option_named_exists():
    known = {flag for command in COMMANDS.values() for option in command.params for flag in option.opts}
    prose = re.sub(
        r"```yaml.*?```|ARGS=\"[^\"]*\"|mypy --strict|python -m benchmarks[^`\n]*",
        "",
        "".join(PAGES.values()),
        flags=re.DOTALL,
    )
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", prose)) - known <= {"--help", "--version"}


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    def resolves(target, anchor):
        path = (ROOT / page).parent / (target or Path(page).name)
        if not (anchor and path.exists()):
            return path.exists()
        titles = re.findall(r"^#+ (.*)", BLOCK.sub("", path.read_text(encoding="utf-8")), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]

    assert [link for link in re.findall(r"\]\(([^)#:]*)(?:#([\w-]+))?\)", PAGES[page]) if not resolves(*link)] == []
