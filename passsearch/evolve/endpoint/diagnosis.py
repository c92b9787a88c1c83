"""What probably holds a version back. It is read from the code and the launch, not from hardware counters."""

import math

from passsearch.formats.recording import Recording
from passsearch.formats.results.evolution import Node
from passsearch.nvidia.limits import occupancy

# By trait, the likeliest cause first.
_CAUSES = {
    "spills": "Registers spill to local memory.",
    "store-in-loop": "A loop stores to global memory. If it updates one place, every turn waits for memory.",
    "few-threads": "The launch has too few threads to hide latency, so each needs independent work in flight.",
    "indirect-loads": "Addresses come from loaded values, so loads wait for one another and may not coalesce.",
    "narrow-rows": "A warp spans several rows of its block, so its accesses fall into several segments.",
    "low-occupancy": "Registers or shared memory leave under half of the warps resident.",
    "load-in-loop": "Loops load from global memory. Look for values that neighbouring threads load again.",
    "local-memory": "An array lies in local memory, probably because its index is not a constant.",
    "atomics": "Atomic operations may be contended.",
    "barrier": "Warps wait at barriers, and loads that are not issued early wait with them.",
    "division": "Divisions and square roots take many instructions each.",
}
_SHOWN = 4
# cudaFuncCachePreferL1.
_PREFERS_L1 = 2


def diagnose(node: Node, recording: Recording) -> list[str]:
    assert node.features
    features, launch = node.features, recording.launch
    shared = features.shared_bytes + launch.shared_bytes
    resident = occupancy(recording.kernel.arch, math.prod(launch.block), features.registers, shared)
    lines = [
        f"{features.registers} registers, {shared} bytes of shared memory, {features.spill_bytes} bytes spilled, "
        f"{features.instructions} PTX instructions" + (f", occupancy {resident:.0%}." if resident else ".")
    ]
    if node.measurement:
        lines.append(f"It takes {node.measurement.microseconds:g} us.")
    if launch.cache_config == _PREFERS_L1:
        lines.append("The program asks for the largest L1 cache, so few blocks fit if they take more shared memory.")
    return lines + [cause for trait, cause in _CAUSES.items() if trait in node.traits][:_SHOWN]
