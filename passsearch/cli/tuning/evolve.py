import contextlib
from pathlib import Path
from typing import Annotated, get_args

import typer

from passsearch.cli import options
from passsearch.errors import UsageError, warn
from passsearch.evolve.account import print_node, print_result
from passsearch.evolve.endpoint.client import BudgetSpentError, Endpoint
from passsearch.evolve.endpoint.exchange import read_replies, write_prompts
from passsearch.evolve.evolution import Evolution, EvolveOptions, choose_targets
from passsearch.evolve.routes import run_endpoint, run_files
from passsearch.evolve.source.patching import apply_result, load_result
from passsearch.evolve.tree.selection import Selection
from passsearch.evolve.tree.store import Tree, folder_of, stem_of
from passsearch.evolve.tree.trajectories import trajectories
from passsearch.formats.document import write_atomically
from passsearch.formats.inventory import Inventory
from passsearch.formats.manifest import Manifest
from passsearch.formats.project.settings import Settings
from passsearch.report.terminal import say
from passsearch.workspace import Workspace

_SELECTIONS: dict[str, Selection] = {name: name for name in get_args(Selection)}
_SOURCES = "--endpoint URL --model NAME, or --export-prompts DIR and then --import-replies DIR"


def run(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMPILER ARG...]", help="Compiles the kernel's file, if needed.")
    ] = None,
    kernel: Annotated[str | None, typer.Option(metavar="RE", help="Default: the one with the most GPU time.")] = None,
    endpoint: Annotated[
        str | None, typer.Option(metavar="URL", help="An OpenAI-compatible API. Your source is sent to it.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The endpoint's model.")] = None,
    generations: Annotated[int, typer.Option(metavar="N", min=1, help="How many to ask the endpoint for.")] = 5,
    width: Annotated[int, typer.Option(metavar="N", min=1, max=64, help="Rewrites in a generation.")] = 4,
    selection: Annotated[str, typer.Option(metavar="|".join(_SELECTIONS))] = "map-elites",
    token_budget: Annotated[int, typer.Option(metavar="N", min=1, help="For this run.")] = 300_000,
    reply_tokens: Annotated[int, typer.Option(metavar="N", min=1, help="The limit of one reply.")] = 4096,
    timeout: Annotated[str, typer.Option(metavar="T", help="For one request.")] = "5m",
    export_prompts: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the next prompts.")] = None,
    import_replies: Annotated[Path | None, typer.Option(metavar="DIR", help="Try the replies to them.")] = None,
    budget: Annotated[str, typer.Option(metavar="T", help="Search time for each promising rewrite.")] = "20s",
    rtol: options.RtolOption = None,
    no_sanitizer: Annotated[bool, typer.Option("--no-sanitizer", help="Do without compute-sanitizer.")] = False,
    trajectory_file: Annotated[
        Path | None, typer.Option("--trajectories", metavar="F", help="Write every step as JSON Lines.")
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Put the best rewrite into the source.")] = False,
    manifest: options.ManifestOption = None,
) -> None:
    """Let a language model rewrite one kernel, and get the best checked rewrite as a patch. It resumes by itself."""
    if bool(endpoint) != bool(model):
        raise UsageError("--endpoint and --model go together.")
    if selection not in _SELECTIONS:
        raise UsageError(f"--selection {selection!r} is not one of {', '.join(_SELECTIONS)}.")
    workspace = Workspace.here()
    rtol = Settings.of(workspace.root).tune.rtol if rtol is None else options.check_rtol(rtol)
    chosen = EvolveOptions(rtol, options.parse_seconds(budget), command or (), not no_sanitizer)
    seconds = options.parse_seconds(timeout, "--timeout")
    server = Endpoint(endpoint, model, token_budget, reply_tokens, seconds) if endpoint and model else None
    inventory, failure = Inventory(workspace), None
    targets = choose_targets(inventory, kernel)
    identity = targets[0].kernel.identity
    folder = folder_of(workspace, identity, rtol)
    files = read_replies(import_replies, stem_of(identity)) if import_replies else []
    if server or files or export_prompts:
        known = Manifest.load_or_empty(workspace.manifest(manifest))
        with Evolution(inventory, targets, known, chosen, print_node) as evolution:
            if server or files:
                evolution.ready()
                if files:
                    run_files(evolution, files)
                if server:
                    with contextlib.closing(server):
                        failure = run_endpoint(evolution, server, generations, width, _SELECTIONS[selection])
                    say(f"Tokens spent: {server.spent:,}")
                print_result(folder, evolution.conclude())
            if export_prompts:
                if not evolution.planner.is_unanswered:
                    evolution.planner.plan(width, _SELECTIONS[selection])
                write_prompts(export_prompts, evolution.planner.waiting)
                count = len(evolution.planner.waiting)
                say(f"Prompts in {export_prompts}: {count}. Save the reply to NAME.prompt.md as NAME.reply.md.")
    elif not folder.exists():
        raise UsageError(f"{identity.name} has no rewrites yet, and there is no default model. Pass {_SOURCES}.")
    elif not (apply or trajectory_file):
        with contextlib.closing(Tree(folder)) as tree:
            for node in tree:
                print_node(node)
        print_result(folder, load_result(folder))
    if trajectory_file:
        with contextlib.closing(Tree(folder)) as tree:
            write_atomically(trajectory_file, trajectories(tree, identity).encode())
    if isinstance(failure, BudgetSpentError):
        warn(f"the search ended early: {failure}")
    elif failure:
        raise failure
    if apply:
        patched = ", ".join(map(str, apply_result(workspace, folder)))
        say(f"Patched {patched}. Rebuild, record and tune; tune tries its recipe first.")
