"""Which of the other toolkits are here."""

import shutil
import sys
from functools import cache
from importlib.util import find_spec


@cache
def installed(name: str) -> bool:
    """Whether there is such a module or program. A missing one is named, once."""
    found = bool(find_spec(name) or shutil.which(name))
    if not found:
        print(f"{name} is not installed: skipped", file=sys.stderr)
    return found
