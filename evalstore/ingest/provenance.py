"""How a run was made. The environment, the program's arguments and git's remotes may hold secrets, so none is read."""

import getpass
import json
import os
import platform
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import evalstore

# By the names that they are imported under. Only those that the program has loaded can have made its predictions.
_LIBRARIES = (
    "sklearn",
    "xgboost",
    "lightgbm",
    "catboost",
    "torch",
    "tensorflow",
    "keras",
    "jax",
    "transformers",
    "spacy",
)


def _git(*arguments: str) -> list[str] | None:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "--no-optional-locks", *arguments]
        done = subprocess.run(command, capture_output=True, timeout=5, check=True, stdin=subprocess.DEVNULL)
        return done.stdout.decode(errors="replace").splitlines()
    return None


def _tree() -> tuple[str | None, bool | None]:
    """The commit, and whether a tracked file differs from it."""
    # Starting git takes a noticeable share of a small ingest's time.
    if "GIT_DIR" not in os.environ and not any((it / ".git").exists() for it in (Path.cwd(), *Path.cwd().parents)):
        return None, None
    lines = _git("status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=no")
    if lines is None:  # A very large tree takes too long.
        return next(iter(_git("rev-parse", "--verify", "--quiet", "HEAD") or ()), None), None
    commit = next(line.split()[-1] for line in lines if line.startswith("# branch.oid"))
    return (None, None) if commit == "(initial)" else (commit, any(line[0] != "#" for line in lines))


def _script() -> str | None:
    """From the working folder if it lies inside that, and otherwise by its name alone."""
    file = getattr(sys.modules.get("__main__"), "__file__", None)
    if file is None or (path := Path(file).absolute()).is_relative_to(Path(evalstore.__file__).parent):
        return None
    return (
        path.relative_to(Path.cwd()).as_posix()
        if path.is_relative_to(Path.cwd()) and "site-packages" not in path.parts
        else path.name
    )


def _login() -> str | None:
    with suppress(OSError, KeyError):  # A container's user may have none.
        return getpass.getuser()
    return None


def origin() -> dict[str, str | None]:
    """The columns of `runs` that say who made it, and with what."""
    commit, dirty = _tree()
    facts = {
        "dirty": dirty,
        "script": _script(),
        "python": platform.python_version(),
        "evalstore": evalstore.__version__,
    }
    facts |= {name: getattr(sys.modules.get(name), "__version__", None) for name in (*_LIBRARIES, "numpy", "pandas")}
    provenance = json.dumps({key: value for key, value in facts.items() if value is not None}, default=str)
    return {"git_commit": commit, "author": _login(), "provenance": provenance}
