"""The `passsearch` command."""

import contextlib
import importlib
import io
import signal
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from passsearch import __version__
from passsearch.errors import PassSearchError, UsageError, bounded, print_error

_MODULES = (
    "tuning.auto", "tuning.demo", "doctor", "kernels", "tuning.record", "tuning.tune", "manifest.pin",
    "manifest.unpin", "manifest.transforms", "manifest.show", "tuning.verify", "manifest.check", "tuning.reconfirm",
    "manifest.prune", "manifest.diff", "report", "manifest.merge", "clean", "cluster", "model", "prepare",
    "tuning.evolve", "skills",
)  # fmt: skip
COMMANDS = {module.rpartition(".")[2]: module for module in _MODULES}


@contextlib.contextmanager
def _bounding_messages() -> Iterator[None]:
    """Typer prints its own errors, which quote the argument."""
    try:
        yield
    except Exception as error:
        if isinstance(message := vars(error).get("message"), str) and hasattr(error, "format_message"):
            vars(error)["message"] = bounded(message)
        raise


class _Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _bounding_messages():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _bounding_messages():
            return super().invoke(ctx)


app = typer.Typer(cls=_Commands, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"passsearch {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    debug: Annotated[bool, typer.Option("--debug", help="Show a traceback on failure.")] = False,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Makes the CUDA kernels of an existing project faster, with no change to its source."""


def main() -> None:
    arguments = sys.argv[1:]
    own = arguments.index("--") if "--" in arguments else len(arguments)
    is_debugging = "--debug" in arguments[:own]
    arguments[:own] = [argument for argument in arguments[:own] if argument != "--debug"]
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        # A name that this terminal cannot spell must not end a command halfway.
        sys.stdout.reconfigure(errors="backslashreplace")
    # A batch system ends a job with SIGTERM, and workers must end with it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for name in arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS:
            module = importlib.import_module(f"passsearch.cli.{COMMANDS[name]}")
            if hasattr(module, "group"):
                app.add_typer(module.group, name=name)
            else:
                app.command(name)(module.run)
        app(arguments, prog_name="passsearch")
    except Exception as error:
        if is_debugging:
            raise
        if isinstance(error, PassSearchError):
            message = str(error)
        elif isinstance(error, OSError) and error.strerror:
            message = (
                f"{error.filename or 'a system call'}: {error.strerror}. Check the path, its rights and the free space."
            )
        else:
            message = f"an unexpected failure: {error!r}. Run again with --debug, and report what it prints."
        print_error(message)
        sys.exit(2 if isinstance(error, UsageError) else 1)
