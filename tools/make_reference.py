"""Rewrite docs/reference/ from the declarations of commands, options and metrics: `python tools/make_reference.py`."""

import inspect
from pathlib import Path

import typer.main

from evalstore.cli.commands import JOBS, app
from evalstore.cli.output import Format
from evalstore.columns.options import IngestOptions
from evalstore.interface.commands import COMMANDS
from evalstore.interface.options import COMMON
from evalstore.metrics.names import AVERAGES
from evalstore.metrics.registry import OF_MEASURE, PER_CLASS, WHOLE_RUN
from evalstore.monitor.options import GateRules

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
MARK = "<!-- tools/make_reference.py writes this page. Change the declarations, and run `make generate`. -->"
SHELL = typer.main.get_command(app).commands
DECLARED = {command.method.__name__.replace("_", "-"): command for command in COMMANDS}
# The flags that every command takes.
SHARED = set.intersection(*({it.opts[-1] for it in command.params} for command in SHELL.values()))

# A batch file's own keys are declared without help. A test holds this list to the keys that are read.
TOP_KEYS = {
    "store": "The store's file, unless the command has `--store`.",
    "site": "The site's folder. Without it, no site is built.",
    "notice": "A line for the top of the site's index.",
    "remote": "A folder or bucket that the batch pulls from first, and pushes to afterwards.",
    "examples": "As for `report`. With 0, no page quotes an example or a file's lines. Use that on a public site.",
    "notify": "A list of Apprise URLs to send alerts to. `${NAME}` is taken from the environment.",
    "site_url": "The address at which the site is published, for the links in alerts.",
    "job": "One or more jobs, each under a line that says `[[job]]`.",
}
DEADLINES = {
    "max_age": "The series is overdue when its newest run is older than this, such as `90m`, `29h` or `8d`.",
    "max_wait": "The series is overdue when its labels have stopped coming for this long.",
}
JOB_KEYS = {
    "files": "A pattern with `*`, `?`, `**/`, `{name}` and `{date}`. A match may be a folder of parts. Required.",
    "retired": 'The names of series that expect no more runs, such as `["old-model"]`.',
    "check": "The job's gate, under a line that says `[job.check]`.",
    **DEADLINES,
}


def table(*rows):
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def page(title, *parts):
    return "\n\n".join([MARK, f"# {title}", *filter(None, parts)]) + "\n"


def prose(text):
    """Help is plain text, in which Markdown would take some signs for its own."""
    pieces = (text or "").split("`")
    pieces[::2] = [piece.replace("*", r"\*").replace("~", r"\~").replace("$", r"\$") for piece in pieces[::2]]
    return "`".join(pieces)


def spelt(parameter):
    value = "" if parameter.is_flag else parameter.metavar or "|".join(it.value for it in Format)
    return f"`{', '.join(parameter.opts)} {value}".strip() + "`"


def options_of(name):
    """The tables of a command's own options, under the headings that `--help` gives them."""
    declared = DECLARED[name].options.declared() if name in DECLARED else {}
    groups = {}
    for it in SHELL[name].params:
        if it.param_type_name == "option" and it.opts[-1] not in SHARED:
            keyword = f"`{it.name}`" if it.name in declared else ""
            groups.setdefault(it.rich_help_panel, []).append((spelt(it), keyword, prose(it.help)))
    for group, rows in sorted(groups.items(), key=lambda it: it[0] != COMMON):
        if len(groups) > 1:
            yield f"**{group}**"
        yield table(("option", "in Python", "meaning"), *rows)


def in_python(name):
    if name not in DECLARED:
        return "It is a command only, with no method in Python."
    method = DECLARED[name].method
    own = [
        f"*{it.name}" if it.kind is it.VAR_POSITIONAL else it.name
        for it in list(inspect.signature(method).parameters.values())[1:]
        if it.kind is not it.VAR_KEYWORD
    ]
    call = ", ".join(own + ["..."] * bool(DECLARED[name].options.declared()))
    more = inspect.getdoc(method).partition("\n\n")[2]
    return f"In Python: `store.{method.__name__}({call})`. {prose(' '.join(more.split()))}".strip()


def command_parts(name):
    command = SHELL[name]
    arguments = [it for it in command.params if it.param_type_name == "argument"]
    examples = "\n".join(line.strip() for line in command.epilog.partition("Examples:\n")[2].splitlines())
    yield f"### {name}"
    yield "`" + " ".join(["evalstore", name, *(it.metavar for it in arguments)]) + "`"
    yield prose(command.help)
    yield f"```sh\n{examples}\n```"
    yield "\n".join(f"- `{it.metavar}`: {prose(it.help)}" for it in arguments if it.help)
    yield in_python(name)
    yield from options_of(name)


def commands_page():
    shared = [(spelt(it), prose(it.help)) for it in SHELL["compact"].params if it.opts[-1] in SHARED]
    parts = [
        "`evalstore COMMAND --help` prints the same, and `evalstore --version` the version.\n"
        "[The store](../appendix/store.md) covers exit codes, the names of runs, and results in Python.",
        table(
            ("job", "commands"), *((job, ", ".join(f"[{it}](#{it})" for it in names)) for job, names in JOBS.items())
        ),
        "## Options of every command",
        "All but `--all` may also stand before the command's name.",
        table(("option", "meaning"), *shared),
    ]
    for job, names in JOBS.items():
        parts += [f"## {job}", *(part for name in names for part in command_parts(name))]
    return page("Commands", *parts)


def batch_page():
    def keys(own, options=None):
        declared = {name: prose(it.help) for name, it in options.declared().items()} if options else {}
        return table(("key", "meaning"), *((f"`{key}`", text) for key, text in (own | declared).items()))

    return page(
        "The batch file",
        "`evalstore batch` reads a TOML file with these keys. Paths are relative to the file, and all of it is\n"
        "checked before any work starts. Where an option can be repeated, give a list, or a table for `KEY=VALUE`.\n"
        "[The nightly guide](../guides/nightly.md) has an example, and [Monitoring](../appendix/monitoring.md) the "
        "rules.",
        "## At the top",
        keys(TOP_KEYS),
        "## In a job",
        "A job also takes the options of `ingest`. `truth_file` and `name` may hold `{name}` and `{date}`.",
        keys(JOB_KEYS, IngestOptions),
        "## In a job's check",
        'A check also takes the rules of `check`. `baseline` may hold `{name}`, as in `"{name}@2026-03-01"`.',
        keys(DEADLINES, GateRules),
    )


def metrics_page():
    def definitions(metrics):
        rows = ((f"`{m.name}`", m.formula, "higher" if m.higher_is_better else "lower", m.meaning) for m in metrics)
        return table(("name", "formula", "better", "meaning"), *rows)

    return page(
        "Metrics",
        "`--metric`, `--sort`, `--min` and `--max` all take these names. Quote a name with brackets in a shell.\n"
        "[Scoring](../appendix/scoring.md) has the rules for averages, undefined values and scores.",
        "TP, FP, FN and TN are a class's true positives, false positives, false negatives and true negatives.\n"
        "N is the number of examples. With `--weight`, each is a sum of weights.",
        "## Of a class",
        "`recall[fraud]` is for one class, `recall` alone for the positive class, and `macro_recall` is an average.\n"
        "`fbeta` needs `--beta`.",
        definitions(PER_CLASS.values()),
        "## Averages",
        table(("prefix", "meaning"), *((f"`{name}_`", text) for name, text in AVERAGES.items())),
        "## Of a whole run",
        "Any whole number can take the place of K, as in `ndcg_at_10`. `mcc` alone always means the whole run's.",
        definitions(WHOLE_RUN.values()),
        "## Of a measure",
        "Name the measure in brackets, as in `mean[cost]` or `p95[latency]`.",
        definitions(OF_MEASURE.values()),
    )


def pages():
    return {"commands.md": commands_page(), "batch-file.md": batch_page(), "metrics.md": metrics_page()}


if __name__ == "__main__":
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
