"""Regular expressions that users write."""

import re

from passsearch.errors import shortened


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Raises ValueError with the cause. `re` has four kinds of error for a bad pattern."""
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        cause = "it nests too deeply" if isinstance(error, RecursionError) else shortened(str(error))
        raise ValueError(f"{shortened(pattern)!r} is not a regular expression: {cause}") from error
