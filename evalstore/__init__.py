"""Which run is best, is the difference real, and when did it get worse?"""

import importlib
from typing import TYPE_CHECKING, Any

from evalstore.errors import EvalstoreError as EvalstoreError

__version__ = "0.2.0"

if TYPE_CHECKING:
    from evalstore.results import *  # noqa: F403
    from evalstore.store import Store as Store
else:
    # Names are loaded on first use, so that the command line starts at once.

    def __getattr__(name: str) -> Any:
        if name == "Store":
            return importlib.import_module("evalstore.store").Store
        results = importlib.import_module("evalstore.results")
        if name == "__all__":
            return ["EvalstoreError", "Store", "__version__", *results.__all__]
        if name == "results":
            return results
        if name in results.__all__:
            return getattr(results, name)
        raise AttributeError(f"module 'evalstore' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})
