"""passsearch. docs/python.md describes the names that are public here. The modules are internal."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from passsearch.errors import PassSearchError as PassSearchError
    from passsearch.project import Project as Project
    from passsearch.workflow.recipe_options import RecipeOptions as RecipeOptions

__version__ = "0.1.0"
__all__ = ["PassSearchError", "Project", "RecipeOptions"]

_MODULES = {"PassSearchError": "errors", "Project": "project", "RecipeOptions": "workflow.recipe_options"}


def __getattr__(name: str) -> object:
    """Every call of the wrapper imports this package, and must not pay for these."""
    if name not in _MODULES:
        raise AttributeError(f"module 'passsearch' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"passsearch.{_MODULES[name]}"), name)
