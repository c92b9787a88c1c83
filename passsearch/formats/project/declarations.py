"""Which of a project's parameter declarations apply to which kernels."""

import re
from collections.abc import Sequence
from pathlib import Path

from passsearch.formats.capture import Capture, CapturedKernel
from passsearch.formats.kernel_names import bare_name
from passsearch.formats.project.parameters import Declaration, UnitParameters
from passsearch.formats.project.settings import Settings
from passsearch.workspace import SETTINGS_NAME

_DECLARING = re.compile(rb"""^(?:\xef\xbb\xbf)?[ \t\["']*parameters\b""", re.MULTILINE)


def read_declarations(root: Path) -> list[Declaration] | None:
    """None without a settings file. One that cannot hold a declaration is not parsed, so its faults harm no build."""
    try:
        text = (root / SETTINGS_NAME).read_bytes()
    except OSError:
        return None
    return Settings.of(root).parameters if _DECLARING.search(text) else []


def declaration_for(kernel: CapturedKernel, declarations: Sequence[Declaration]) -> Declaration | None:
    """The first that matches."""
    names = kernel.name, bare_name(kernel.name), kernel.mangled
    return next((found for found in declarations if any(re.search(found.kernel, name) for name in names)), None)


def applicable(kernels: Sequence[CapturedKernel], declarations: Sequence[Declaration]) -> tuple[Declaration, ...]:
    used = [declaration_for(kernel, declarations) for kernel in kernels] if declarations else []
    return tuple(declaration for declaration in declarations if declaration in used)


def redeclared(capture: Capture, declarations: Sequence[Declaration] | None) -> Capture:
    """The settings file overrides what a capture remembers of it, so that new values need no new build."""
    current = applicable(capture.kernels, declarations or ())
    if declarations is None or not (current or capture.parameters):
        return capture
    return capture.replace(parameters=(capture.parameters or UnitParameters()).replace(declarations=current))
