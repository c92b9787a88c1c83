"""Preprocesses a unit's device side once more, leaving its declared parameters open."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from passsearch.compile.source.recompile import placeholder, placeholders_in
from passsearch.compile.unit import UnitCode
from passsearch.errors import CompileError, DeclinedError, FormatError
from passsearch.formats.blobs import digest
from passsearch.formats.capture import CapturedKernel
from passsearch.formats.project.declarations import applicable, read_declarations
from passsearch.formats.project.parameters import Declaration, SavedSource, UnitParameters
from passsearch.nvidia.plan.model import DeviceCode, Plan, Step, without
from passsearch.nvidia.plan.nvcc import SIDE_OUTPUTS
from passsearch.workspace import SETTINGS_NAME
from passsearch.wrap.dependencies import add_dependency

_MODULE_ID = "--module_id_file_name"
_DEPENDENCY_FLAGS, _DEPENDENCY_OPTIONS = ("-MD", "-MMD", "-MP"), ("-MF", "-MT", "-MQ")


def save_parameters(
    device: DeviceCode, environment: Mapping[str, str], declarations: Sequence[Declaration], put: Callable[[bytes], str]
) -> UnitParameters:
    """`put` stores a text and returns its name. A source that cannot be saved holds the reason."""
    sources = []
    for macros in dict.fromkeys(declaration.macros for declaration in declarations):
        try:
            sources.append(SavedSource(macros=macros, text=put(_preprocess(device, environment, macros))))
        except DeclinedError as error:
            sources.append(SavedSource(macros=macros, declined=str(error)))
    saved = UnitParameters(declarations=tuple(declarations), sources=tuple(sources))
    if not (device.preprocess and device.compile):
        return saved
    cicc, source = device.compile, device.preprocess.value("-o") or ""
    module_id = Path(cicc.value(_MODULE_ID) or "")
    return saved.replace(
        cicc=cicc.argv[0],
        cicc_flags=without(cicc.argv[1:], (source, "--gen_module_id_file"), ("-o", _MODULE_ID, *SIDE_OUTPUTS)),
        module_id=module_id.read_text() if module_id.is_file() else "",
    )


def add_parameters(
    code: UnitCode, plan: Plan, device: DeviceCode, kernels: Sequence[CapturedKernel], root: Path, problems: list[str]
) -> None:
    """For a release build, which keeps the sources in memory and is repeated when the declarations change."""

    def put(text: bytes) -> str:
        code.sources[digest(text)] = text
        return digest(text)

    for file in plan.dependency_files if (root / SETTINGS_NAME).is_file() else ():
        with contextlib.suppress(OSError):
            add_dependency(file, root / SETTINGS_NAME)
    try:
        declarations = applicable(kernels, read_declarations(root) or ())
    except FormatError as error:
        problems.append(str(error).rstrip("."))
        return
    code.parameters = save_parameters(device, plan.step_environment, declarations, put)


def _preprocess(device: DeviceCode, environment: Mapping[str, str], macros: Sequence[str]) -> bytes:
    if not device.preprocess:
        raise DeclinedError("parameters need nvcc, with a source that it preprocesses itself; clang is not supported")
    # Beside the bitcode is our scratch folder, even where the user keeps nvcc's files.
    output = device.bitcode.with_suffix(".parameters.ii")
    plain = without(device.preprocess.argv, _DEPENDENCY_FLAGS, ("-o", *_DEPENDENCY_OPTIONS))
    opened = [word for index, macro in enumerate(macros) for word in (f"-U{macro}", f"-D{macro}={placeholder(index)}")]
    try:
        Step((*plain, *opened, "-w", "-o", str(output))).run(environment)
    except CompileError as error:
        raise DeclinedError(
            f"the preprocessor needs a parameter's value; use `if constexpr` in place of #if ({error})"
        ) from error
    text = output.read_bytes()
    present = placeholders_in(text)
    if unused := [macro for index, macro in enumerate(macros) if index not in present]:
        raise DeclinedError(f"the source does not use {unused[0]}, or defines it without #ifndef")
    return text
