"""Workspaces as a search would leave them. The code is really compiled, but all times are simulated."""

import json
import random

from passsearch.formats.manifest import Evidence, Manifest
from passsearch.formats.recipe import Recipe
from passsearch.formats.results.profile import Profile, ProfileRow
from passsearch.formats.results.trials import Trial
from passsearch.formats.results.verdict import Verdict
from passsearch.workflow.pinning import pin
from tests.project import SCALE
from tests.recordings import add_recording

BLOCK = (128, 1, 1)
GENERAL = Recipe(route="llvm", no_alias=True, block=BLOCK, passes="default<O3>", options={"unroll-count": 8})
SIZED = GENERAL.replace(aligned=True, scalars=[{"parameter": 2, "size": 4, "value": 1024}], reshape=(32, 1, 1))
VENDOR = Recipe(route="vendor", block=BLOCK, min_blocks=4)


def source(names):
    return "".join(SCALE.replace("scale", name) for name in names)


def measure(project, kernels, speedups, gpu="simulated GPU"):
    """Gives each kernel these variants, from pairs of a recipe and its speed-up."""
    recipes = [recipe for recipe, _ in speedups]
    pinned = pin(project.inventory, project.manifest, kernels, lambda *_: recipes)
    manifest, entries = Manifest.load(project.manifest), []
    for kernel, variants in pinned.items():
        measured = [v.replace(evidence=evidence(s, gpu)) for v, (_, s) in zip(variants, speedups, strict=True)]
        entries.append(manifest.entry_for(kernel.identity).replace(variants=measured))
    manifest.with_entries(entries).save(project.manifest)


def evidence(speedup, gpu):
    times = {"baseline_us": 100, "variant_us": 100 / speedup, "interval": (speedup - 0.05, speedup + 0.05)}
    return Evidence(kind="measured", gpu=gpu, speedup=speedup, recordings=1, perturbed_inputs=4, **times)


def add_search(project, kernel, trials, best, detail="", **verdict):
    noise, path = random.Random(kernel.code.name), project.workspace.trials / f"{kernel.identity.key}.128x1x1.0a.jsonl"
    fields = Trial(recipe=GENERAL, status="ok", microseconds=50.0).fields()
    with path.open("w") as file:
        for number in range(1, trials + 1):
            speedup = best if number == trials * 2 // 3 else best * noise.uniform(0.3, 0.6 + 0.39 * number / trials)
            outcome = {"status": "wrong", "detail": detail} if number % 7 == 1 else {"speedup": speedup}
            print(json.dumps({**fields, **outcome}), file=file)
    saved = Verdict(kernel=kernel.identity, trials=trials, **verdict)
    saved.save(saved.path_in(project.workspace))
    return path


def add_profile(project, name, times, gpu=""):
    """`times` has pairs of a kernel, or a library's symbol, and its nanoseconds."""
    rows = [
        ProfileRow(
            symbol=kernel if isinstance(kernel, str) else kernel.code.mangled,
            kernel="" if isinstance(kernel, str) else kernel.identity.key,
            grid=(8, 1, 1),
            block=BLOCK,
            launches=1,
            nanoseconds=time,
        )
        for kernel, time in times
    ]
    Profile(command=("app",), gpu=gpu, rows=rows).save(project.workspace.profiles / f"{name}.json")


def three_kernels(project):
    """`sized` has two variants, of which one recording takes each; `picky` turns half down; `stuck` has no win."""
    project.capture("-c", project.write("a<b>&'c.cu", source(("sized", "picky", "stuck"))), "-o", "k.o")
    for name, n, nanoseconds in (
        ("sized", 1024, 3000), ("sized", 8192, 1000), ("picky", 1024, 1000), ("picky", 8192, 1000),
        ("stuck", 1024, 2000),
    ):  # fmt: skip
        add_recording(project, name, n, nanoseconds=nanoseconds)
    sized, picky, stuck = map(project.kernel, ("sized", "picky", "stuck"))
    add_profile(project, "library", [("_Z4gemmIfLi8EEvPT_", 2000)])
    measure(project, [sized], [(SIZED, 4.0), (GENERAL, 2.0)])
    measure(project, [picky], [(SIZED, 2.0)])
    parts = {"no-alias": 2.9, "sizes": 1.3, "alignment": 0.99, "geometry": 1.1}
    add_search(project, sized, 1200, 4.0, contributions={SIZED.key: parts})
    add_search(project, picky, 90, 2.0, offer={"rtol": 1e-6, "speedup": 3.5})
    add_search(project, stuck, 40, 1.01, note="no recipe was faster")
    return project
