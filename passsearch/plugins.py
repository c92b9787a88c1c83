"""What other packages add through the entry-point group `passsearch.transforms`."""

from functools import cache
from importlib.metadata import entry_points

from passsearch.errors import warn


@cache
def load_plugins() -> dict[str, object]:
    """By the entry's name. A package that fails to load costs only its own transforms."""
    loaded = {}
    for entry in sorted(entry_points(group="passsearch.transforms"), key=lambda entry: entry.name):
        try:
            loaded[entry.name] = entry.load()
        except Exception as error:
            warn(f"the transform {entry.name} ({entry.value}) is left out: {error}.")
    return loaded
