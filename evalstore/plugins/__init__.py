"""Metrics, tasks and file formats from other packages. `api` has what they are built from."""

import functools
import logging

GROUP = "evalstore.plugins"


@functools.cache
def load_plugins() -> None:
    """Import the module that each entry point names, which registers what it has. One that fails stops no other."""
    from importlib.metadata import entry_points

    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        try:
            entry.load()
        except Exception as error:
            message = "The plug-in %s could not be loaded: %s: %s"
            logging.getLogger("evalstore").warning(
                message, entry.name, type(error).__name__, error, extra={"code": "broken_plugin"}
            )
