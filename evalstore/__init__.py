"""Which run is best, is the difference real, and when did it get worse?"""

import importlib
from typing import TYPE_CHECKING, Any

from evalstore.errors import EvalstoreError as EvalstoreError

__version__ = "0.3.0"

if TYPE_CHECKING:
    from evalstore.public import *  # noqa: F403
else:
    # Names are loaded on first use, so that the command line starts at once.
    def __getattr__(name: str) -> Any:
        if name == "Store":
            return importlib.import_module("evalstore.store").Store
        if name == "__all__":
            return ["EvalstoreError", "__version__", *importlib.import_module("evalstore.public").__all__]
        if name[0].isupper() and name in __getattr__("__all__"):
            return getattr(importlib.import_module("evalstore.public"), name)
        raise AttributeError(f"module 'evalstore' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})
