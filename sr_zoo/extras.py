"""Import modules that depend on one of the package's optional extras."""

import importlib
from types import ModuleType


def import_extra(module_name: str, extra_name: str) -> ModuleType:
    """Import `module_name`, which needs the dependencies of the extra `extra_name`.

    Raises:
        ImportError: The extra is not installed. The message gives the command that installs it.
    """
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs the `{extra_name}` extra ({error}): run pip install '.[{extra_name}]' in sr-region's directory"
        ) from None
