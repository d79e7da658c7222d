import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from evalstore import EvalstoreError
from evalstore.cli.commands import app
from evalstore.testsets import versions
from evalstore.testsets.examples import values_by_id

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "evalstore"]


def need(present, reason):
    """Skip for want of a tool, but never in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def close(value):
    if isinstance(value, dict):
        return {key: close(item) if isinstance(item, float) else item for key, item in value.items()}
    return pytest.approx(value, abs=1e-12, rel=1e-12)


def differences(old, new, path=""):
    """Where `new` lacks or changes something of `old`. It may hold more."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [found for key in old for found in differences(old[key], new.get(key, "absent"), f"{path}/{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [
            found for n, pair in enumerate(zip(old, new, strict=True)) for found in differences(*pair, f"{path}/{n}")
        ]
    return [] if new == (pytest.approx(old, abs=1e-12) if isinstance(old, float) else old) else [(path, old, new)]


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def pairs(text):
    """Truths and predictions from words such as "aa ab b-", where - is unanswered."""
    words = text.split()
    return {"truth": [word[0] for word in words], "prediction": [word[1].strip("-") or None for word in words]}


def noisy(truth, recall, seed):
    """Predictions that are right with chance `recall`, and otherwise another of the truth's labels."""
    rng, labels = np.random.default_rng(seed), np.unique(truth)
    other = labels[(np.searchsorted(labels, truth) + rng.integers(1, len(labels), len(truth))) % len(labels)]
    return np.where(rng.random(len(truth)) < recall, truth, other)


def labels_file(name, labels, first=0):
    """A truth file whose ids count from `first`."""
    return write(name, "id,truth\n" + "".join(f"{n},{label}\n" for n, label in enumerate(labels, first)))


def truth_of(store, name="t", version=None):
    """A test set's labels by id."""
    with store._database.reading() as session:
        values = values_by_id(versions.find(session, name, version), ["truth"])
        return {row.example_id: row.value for row in session.rows(values.select()) if row.value is not None}


@contextmanager
def refused(*words):
    with pytest.raises(EvalstoreError) as caught:
        yield
    for word in words:
        assert word in caught.value.with_flags


def cli(*arguments, **options):
    done = CliRunner().invoke(app, [str(word) for word in arguments], **options)
    assert "\\ufdd0" not in done.output, "an option's mark was not spelt out"
    return done


def start(*arguments, prefix=(), **options):
    return subprocess.Popen(
        [*prefix, *COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def finish(process, stdin=None):
    out, err = process.communicate(stdin, timeout=240)
    return process.returncode, out, err
