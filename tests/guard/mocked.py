"""Generated guards, compiled against mock_runtime.cpp."""

import subprocess

from passsearch import toolchain
from passsearch.formats.recording import Launch, Recording
from passsearch.guard.admission import conditions_of, launched, maps_of, refusal
from passsearch.guard.functor import functor_of
from passsearch.guard.source import GuardedVariant, guard_source
from tests.project import PROGRAMS
from tests.recordings import word

# As in mock_runtime.cpp.
PAGES = {1: "device", 2: "device", 4: "managed", 6: "mapped", 8: "pinned", 10: "pool"}
BUFFERS = [
    {"kind": kind, "address": n << 12, "size": 0x1000 << (kind == "mapped"), "before": ["0" * 32]}
    for n, kind in PAGES.items()
]
# Of launches.
COOPERATIVE, CLUSTER, PROGRAMMATIC, EVENT, PRIORITY = 2, 4, 6, 7, 8
PLAIN = {"gx": 1, "gy": 1, "gz": 1, "bx": 32, "by": 1, "bz": 1, "a": 0, "b": 0, "c": 0, "m": 0, "n": 0, "shared": 0}
PLAIN |= {"attribute": 0, "value": 0, "stream": 7, "capturing": 0, "member": 0, "copy": 0}
IDENTITY = {"name": "k", "unit": "k.cu", "arch": "sm_90", "hash": "0" * 16}


def source_of(guards):
    functors = ["parcel" * bool(functor_of(conditions_of(guard))) for guard in guards]
    return guard_source(
        [GuardedVariant(f"k{n}", f"k{n}_variant", "sm_90", g, functors[n]) for n, g in enumerate(guards)]
    )


def build(project, source):
    """Returns a function from scripts to what each has launched."""
    project.write("guard.cpp", source)
    flags = ("-std=c++17", "-O1", "-w", f"-I{toolchain.find_toolkit() / 'include'}")
    project.run("c++", *flags, "guard.cpp", PROGRAMS / "mock_runtime.cpp", "-o", "app")

    def run(scripts, **environment):
        command, text = [project.root / "app"], "\n".join(scripts)
        done = subprocess.run(command, input=text, env=environment, capture_output=True, text=True, check=True)
        return [line.removesuffix(", ") for line in done.stdout.splitlines()]

    return run


def script_of(kernel, launches):
    words = (" ".join(f"{name}={value}" for name, value in (PLAIN | launch).items()) for launch in launches)
    return f"kernel={kernel} shapes=1 original.limit=999 variant.limit=999 " + " ".join(
        f"{text} launch" for text in words
    )


def recording_of(values):
    values = PLAIN | values
    arguments = [word(values[name], 8 if name in "abc" else 4) for name in "abcmn"]
    grid, block = ([values[kind + axis] for axis in "xyz"] for kind in "gb")
    attribute, value = values["attribute"], values["value"]
    launch = Launch(
        grid=grid,
        block=block,
        shared_bytes=values["shared"],
        arguments=arguments,
        cooperative=attribute == COOPERATIVE and value > 0,
        cluster=(value, 1, 1) if attribute == CLUSTER and value else None,
        programmatic=attribute == PROGRAMMATIC and value > 0,
        extended=attribute == EVENT,
        in_graph=values["capturing"] == values["stream"],
        functor={"variable": "parcel", "contents": word(values["member"]) * (values["copy"] // 8)},
    )
    return Recording(kernel=IDENTITY, symbol="k", cubin="0" * 32, ordinal=1, launch=launch, buffers=BUFFERS)


def decided_in_python(guard, values):
    launch = (recording := recording_of(values)).launch
    name, launch = ("original", launch) if refusal(guard, recording) else ("variant", launched(maps_of(guard), launch))
    return " ".join(map(str, (name, *launch.grid, *launch.block, launch.shared_bytes)))
