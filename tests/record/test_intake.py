"""The recorder's Python half. A script stands in for the application and writes what the library would."""

import json
import shutil
import zlib

import pytest

from passsearch.formats.capture import code_store
from passsearch.formats.guard import MAX_FUNCTOR_BYTES
from passsearch.formats.recording import memory_store
from passsearch.record.settings import choose_kernels
from passsearch.toolchain import find_recorder
from tests.project import SCALE, Project

APPLICATION = (
    '#!/bin/sh\ncp -r "$1"/. "$PASSSEARCH_RECORDER_FOLDER"\ncp "$PASSSEARCH_RECORDER_FOLDER/settings" .\nexit ${2:-0}\n'
)
SYMBOL = "_Z5scalePfPKfi"


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("intake"))
    project.write("a.cu", "static " + SCALE.lstrip() + "__global__ void heap(void** p) { *p = malloc(1); }")
    project.write("b.cu", "static " + SCALE.lstrip().replace("2.5f", "3.5f"))
    project.capture("-c", "a.cu", "b.cu", "--keep")
    project.write("app", APPLICATION).chmod(0o755)
    return project


@pytest.fixture
def run(captured, tmp_path):
    return Run(Project(shutil.copytree(captured.root, tmp_path / "copy")))


class Run:
    def __init__(self, project):
        self.project, self.count = project, 0
        for name, data in {"before": b"\0" * 64, "after": b"\1" * 64, "unused": b"\2" * 64}.items():
            project.write(f"run/blobs/{name}", data.decode())
        for capture in project.inventory.captures:
            (project.root / "run/blobs" / capture.unit).write_bytes(code_store(project.workspace).get(capture.cubin))
        self.event("start")
        self.event("gpu", name="simulated", capability=90)

    def event(self, kind, **fields):
        self.count += 1
        self.project.write(f"run/{kind}.host.1.{self.count}.json", json.dumps(fields))

    def launch(self, ordinal=1, blocks=8, after="after", cubins=("a.cu",), checksum=None, nanoseconds=10, more=()):
        geometry = {"grid": [blocks, 1, 1], "block": [128, 1, 1]}
        buffer = {"kind": "device", "address": 4096 * self.count, "size": 64, "before": ["before"]}
        buffers = [{**buffer, "after": {"0": after} if after else {}}, *more]
        self.event(
            "launch",
            symbol=SYMBOL,
            ordinal=ordinal,
            cubins=cubins,
            fatbin_checksum=checksum,
            launch=geometry,
            buffers=buffers,
        )
        self.event("profile", rows=[{"symbol": SYMBOL, **geometry, "launches": 1, "nanoseconds": nanoseconds}])

    def record(self, *options, arguments=(), status=0):
        return self.project.passsearch("record", *options, "--", "./app", "run", *arguments, status=status)

    def recordings(self):
        return [recording for found in self.project.inventory.recordings.values() for recording in found.values()]


def test_the_best_launches_are_kept_once_each_and_their_memory_is_private(run):
    run.launch(1, after="unused")
    for _ in range(2):
        run.launch(24)
    run.launch(192, after=None)
    run.launch(2, blocks=4096, nanoseconds=1000)
    for _ in range(2):
        run.record("--launches", "2")
        assert sorted(recording.ordinal for recording in run.recordings()) == [2, 24]
    workspace = run.project.workspace
    assert len(list(workspace.memory.iterdir())) == 2 and not list(workspace.incoming.iterdir())
    assert memory_store(workspace).get(run.recordings()[0].buffers[0].after[0]) == b"\1" * 64
    assert workspace.path.stat().st_mode & 0o077 == 0 and (workspace.path / ".gitignore").read_text() == "*\n"
    assert [kernel["share"] for kernel in run.project.kernels()] == [1.0, 0.0, 0.0]


def test_what_varies_between_processes_counts_as_varying(run):
    run.launch()
    for blocks, argument in ((6, "0c01"), (12, "0501")):
        bits = {"grid": [blocks, 1, 1], "arguments": [argument]}
        run.event(
            "profile", rows=[], variations=[{"symbol": SYMBOL, "block": [128, 1, 1], "always": bits, "ever": bits}]
        )
    run.record()
    (found,) = run.project.inventory.profiles[0].variations
    assert [(bits.grid[0], *bits.arguments) for bits in (found.always, found.ever)] == [(4, "0401"), (14, "0d01")]


def test_kernels_of_one_name_are_told_apart_by_their_code_and_fat_binary(run):
    run.launch(cubins=("a.cu", "b.cu"))
    assert "is not known" in run.record(status=1).stderr
    run.launch(cubins=("a.cu", "b.cu"), checksum=zlib.crc32((run.project.root / "b.fatbin").read_bytes()))
    run.record()
    assert [recording.kernel.unit for recording in run.recordings()] == ["b.cu"]


def test_the_functor_is_the_largest_variable_that_holds_pointers(run):
    run.project.write("run/blobs/functor", "\3" * 4096)
    variable = {"kind": "variable", "after": {}, "holds_pointers": True}
    run.launch(
        more=[
            {**variable, "name": "locks", "address": 1 << 20, "size": 64, "before": ["unused"]},
            {**variable, "name": "parcel", "address": 2 << 20, "size": 4096, "before": ["functor"]},
            {"kind": "variable", "name": "table", "address": 3 << 20, "size": 8192, "before": ["unused"], "after": {}},
        ]
    )
    run.record()
    launch = run.recordings()[0].launch
    assert (launch.functor.variable, launch.functor_bytes) == ("parcel", b"\3" * MAX_FUNCTOR_BYTES)


def test_an_application_that_fails_keeps_what_was_saved(run):
    run.launch()
    assert "status 3" in run.record(arguments=["3"], status=1).stderr and len(run.recordings()) == 1


def test_what_a_killed_record_had_saved_is_taken_in_by_the_next(run):
    run.launch(24)
    run.project.write("killer", "#!/bin/sh\n./app run\nkill -9 $PPID\n").chmod(0o755)
    run.project.passsearch("record", "--", "./killer", status=-9)
    for event in run.project.root.glob("run/launch.*"):
        event.unlink()
    run.launch(3)
    run.record()
    assert sorted(recording.ordinal for recording in run.recordings()) == [3, 24]
    assert not list(run.project.workspace.incoming.iterdir())


def test_options_reach_the_recorder_and_hidden_state_is_left_out(run):
    run.launch()
    run.record("--ranks", "0,2", "--max-size", "2M")
    lines = (run.project.root / "settings").read_text().splitlines()
    assert {"rank 0", "rank 2", "bytes 2097152"} <= set(lines)
    assert [line for line in lines if line.startswith("kernel")] == [f"kernel {SYMBOL}"]


def test_a_kernel_that_launches_others_is_skipped_by_name(project):
    project.write("k.cu", "__global__ void child() {}\n__global__ void parent() { child<<<1, 1>>>(); }")
    project.capture("-dc", "k.cu")
    wanted, skips = choose_kernels(project.inventory, None)
    assert list(wanted) == ["_Z5childv"] and [skip.reason for skip in skips] == ["it launches kernels itself"]


def test_another_architecture_names_the_flag(run):
    run.event("gpu", name="simulated", capability=100)
    run.launch(cubins=())
    assert "-DCMAKE_CUDA_ARCHITECTURES=100" in run.record(status=1).stderr


@pytest.mark.parametrize("reason", ["another profiler already uses CUPTI", "the workspace cannot be written: No space"])
def test_a_recorder_failure_is_the_message(run, reason):
    run.event("skip", symbol="", reason=reason)
    assert reason in run.record(status=1).stderr and not run.recordings()


def test_a_program_without_cuda_and_an_outer_profiler_are_named(run):
    assert "never started CUDA" in run.project.passsearch("record", "--", "true", status=1).stderr
    outer = {"CUDA_INJECTION64_PATH": "other.so"}
    assert "another profiler" in run.project.passsearch("record", "--", "true", env=outer, status=1).stderr


def test_the_library_reports_a_missing_cupti_and_lets_the_application_go_on(project):
    project.write("settings", "cupti /no/such/libcupti.so\n")
    load = f"import ctypes; print(ctypes.CDLL({str(find_recorder())!r}).InitializeInjection())"
    assert project.run("python3", "-c", load, env={"PASSSEARCH_RECORDER_FOLDER": "."}).stdout == "1\n"
    (skip,) = project.root.glob("skip.*.json")
    assert "/no/such/libcupti.so" in json.loads(skip.read_text())["reason"]


def test_launches_that_have_no_time_are_reported(run):
    run.launch()
    run.event("profile", rows=[], untimed=1200)
    assert "launches that have no time: 1,200." in run.project.passsearch("record", "--", "./app", "run").stderr
