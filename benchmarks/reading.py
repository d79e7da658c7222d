"""What wide, nested and oversized files cost: `python -m benchmarks.reading [wide] [nested] [refusals]`.

The files are simulated. Times are CPU seconds, and memory is the peak resident size of the command.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import duckdb
import openpyxl
import pandas as pd

from evalstore import Store

UNUSED_COLUMNS, LINES, VALUE_MB = 3_000, 1_000_000, 1_500


def command(folder, *arguments):
    """The CPU seconds, peak megabytes and last message of one ingest into a store that exists."""
    words = [sys.executable, "-m", "evalstore", "ingest", *map(str, arguments), "--store", str(folder / "s.duckdb")]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    said = process.stderr.read()
    _, process.returncode, usage = os.wait4(process.pid, 0)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, " ".join(said.split())


def call(folder, path, trials, **options):
    """The least CPU seconds of `Store.ingest`."""
    times = []
    for trial in range(trials):
        start = time.process_time()
        Store(folder / "s.duckdb").ingest(path, name=f"{path.name}{trial}", **options)
        times.append(time.process_time() - start)
    return min(times)


def wide(folder):
    narrow = pd.DataFrame({"id": [1, 2, 3], "truth": list("aab"), "prediction": list("abb")})
    frames = narrow, narrow.join(pd.DataFrame({f"x{number}": [1, 2, 3] for number in range(UNUSED_COLUMNS)}))
    writers = {
        "csv": lambda frame, path: frame.to_csv(path, index=False),
        "parquet": lambda frame, path: frame.to_parquet(path),
        "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
        "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    }
    for suffix, write in writers.items():
        paths = [folder / f"{name}.{suffix}" for name in ("narrow", "wide")]
        for frame, path in zip(frames, paths, strict=True):
            write(frame, path)
        calls, commands = [call(folder, path, 3) for path in paths], [command(folder, path)[0] for path in paths]
        print(
            f"{UNUSED_COLUMNS:,} unused columns, {suffix}: the command {commands[1] / commands[0]:.1f} times "
            f"({commands[0]:.2f} s narrow), Store.ingest {calls[1] / calls[0]:.1f} times ({calls[0]:.2f} s narrow)"
        )


def nested(folder):
    rows = f"(SELECT i, 'class' || hash(i) % 10 AS t, 'class' || hash(i // 2) % 10 AS p FROM range({LINES}) AS r(i))"
    shapes = {
        "flat": "i AS id, t AS truth, p AS prediction",
        "nested": "i AS id, {'gold': t} AS doc, {'body': {'choices': [{'message': {'content': p}}]}} AS response",
    }
    for name, columns in shapes.items():
        duckdb.sql(f"COPY (SELECT {columns} FROM {rows}) TO '{folder / name}.jsonl'")
    flat = call(folder, folder / "flat.jsonl", 2)
    deep = call(
        folder, folder / "nested.jsonl", 2, truth="doc.gold", prediction="response.body.choices.0.message.content"
    )
    print(f"{LINES:,} JSON lines: nested {deep:.2f} s, flat {flat:.2f} s, {deep / flat:.2f} times")


def _packed(path, before, after, filler=b"x"):
    """A gzip file may be several members in a row, which spares compressing the filler more than once."""
    path.write_bytes(
        gzip.compress(before) + gzip.compress(filler * (10**7 // len(filler))) * (VALUE_MB // 10) + gzip.compress(after)
    )
    return path


def _workbook(path, far=None, shared=None):
    book = openpyxl.Workbook()
    for row in (["truth", "prediction"], ["a", "a"]):
        book.active.append(row)
    if far:
        book.active[far] = 1
    book.save(path)
    if shared:
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist() if "sharedStrings" not in name}
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
            with archive.open("xl/sharedStrings.xml", "w") as file:
                file.writelines([b"<sst><si><t>", *[b"x" * 10**6] * shared, b"</t></si></sst>"])
    return path


def refusals(folder):
    rows = b"truth,prediction\n" + b"a,a\n" * 200
    example = json.dumps({"truth": "a", "prediction": "a"}).encode()
    cases = [
        [_packed(folder / "array.json.gz", b'[{"truth": "a", "prediction": "', b'"}]')],
        [_packed(folder / "lists.json.gz", b'{"truth": ["a"], "prediction": ["', b'"]}')],
        [_packed(folder / "records.json.gz", b'{"rows": [{"truth": "', b'"}]}'), "--records", "rows"],
        [_packed(folder / "lines.jsonl.gz", example + b'\n{"truth": "', b'"}\n')],
        [_packed(folder / "line.csv.gz", rows + b"a,", b"\n")],
        [_packed(folder / "quoted.csv.gz", rows + b'a,"', b'"\n', b"x" * 999 + b"\n")],
        [_workbook(folder / "string.xlsx", shared=900)],
        [_workbook(folder / "far.xlsx", far="AW1000000")],
    ]
    for arguments in cases:
        seconds, megabytes, said = command(folder, *arguments)
        print(f"{arguments[0].name}: {megabytes:,.0f} MB, {seconds:.1f} s: {said.replace(f'{folder}/', '')[:110]}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        # A command's peak memory starts from this process's, so that is measured first.
        for subject in (refusals, wide, nested):
            if subject.__name__ in sys.argv[1:] or not sys.argv[1:]:
                subject(Path(scratch))
