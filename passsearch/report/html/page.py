"""The report as one HTML page that needs no network and runs no script."""

import base64
import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jinja2
from markupsafe import Markup

from passsearch import __version__
from passsearch.formats.bundle import Bundle
from passsearch.formats.export import exporting
from passsearch.formats.inventory import Inventory
from passsearch.guard.admission import guard_words
from passsearch.guard.rule import shape_words
from passsearch.report.html.inspection import Unavailable, inspect_variants
from passsearch.report.html.leftovers import find_leftovers
from passsearch.report.html.plot import Plot
from passsearch.report.html.time_bars import time_bars
from passsearch.report.progress import latest_stores, read_progress
from passsearch.report.results import Results
from passsearch.report.terminal import printable, roughly, short_name
from passsearch.transforms.words import recipe_sentences

_TEMPLATES = Path(__file__).parent / "templates"


def write_page(inventory: Inventory, results: Results, manifest_path: Path, path: Path) -> None:
    with exporting(path) as file, ThreadPoolExecutor(1) as reader:
        stores = latest_stores(inventory.workspace)
        # The stores are read while LLVM and ptxas work in other processes.
        keys = [result.kernel.key for result in results.kernels]
        reading = reader.map(lambda key: [read_progress(store) for store in stores.get(key, ())], keys)
        inspections = inspect_variants(inventory, results.kernels, Bundle(manifest_path))
        style = (_TEMPLATES / "page.css").read_text(encoding="utf-8")
        chunks = (
            _environment()
            .get_template("page.html")
            .generate(
                project=inventory.workspace.root.name,
                manifest=manifest_path.name,
                version=__version__,
                style=Markup(style),
                style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
                architectures=results.architectures,
                topics={p.arch: find_leftovers(p, inspections, inventory.captures) for p in results.architectures},
                searches=dict(zip(keys, reading, strict=True)),
                inspections=inspections,
            )
        )
        file.writelines(chunks)


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        Plot=Plot, guard_conditions=guard_words, recipe_sentences=recipe_sentences, time_bars=time_bars
    )
    environment.filters.update(
        grouped="{:,}".format,
        microseconds=_microseconds,
        percent=_percent,
        shape=shape_words,
        short_name=short_name,
        about=lambda speedup: f"about {roughly(speedup):g}\N{MULTIPLICATION SIGN}",
        times="{:.2f}\N{MULTIPLICATION SIGN}".format,
    )
    environment.tests["unavailable"] = lambda inspection: isinstance(inspection, Unavailable)
    return environment


def _percent(share: float | None) -> str:
    if share is None:
        return ""
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}".replace("100.0", "100")


def _microseconds(time: float) -> str:
    scale, unit = next((s, u) for s, u in ((1e6, "s"), (1e3, "ms"), (1, "\N{MICRO SIGN}s")) if time >= s or s == 1)
    return f"{time / scale:,.{1 if time / scale >= 10 else 2}f} {unit}"
