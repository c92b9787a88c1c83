"""What one run of a basic block costs a warp: its operations, and the longest chain that it must wait for."""

from collections import Counter

from passsearch.model.listing import ACCESSES, Block, Instruction

# Issue slots, and cycles until the result is ready.
_COSTS = {
    "integer": (1, 5),
    "single": (1, 4),
    "double": (2, 8),
    "special": (2, 20),
    "routine": (12, 60),
    "shared": (1, 25),
    "shuffle": (1, 25),
    "global": (1, 5),
    "local": (1, 30),
    "barrier": (1, 30),
    "branch": (1, 12),
    "call": (100, 400),
    "free": (0, 0),
}
_FREE = frozenset({"mov", "cvta", "ret"})
_BY_NAME = {
    **dict.fromkeys(("bar", "barrier"), "barrier"),
    **dict.fromkeys(("shfl", "vote", "match", "redux"), "shuffle"),
    **dict.fromkeys(("ex2", "lg2", "sin", "cos", "rsqrt", "tanh"), "special"),
    "bra": "branch",
    "call": "call",
}


def _kind(instruction: Instruction) -> str:
    op, modifiers = instruction.op, instruction.modifiers
    if op in ACCESSES:
        return "free" if instruction.space in ("param", "const") else instruction.space or "global"
    if op in _FREE:
        return "free"
    if op in ("div", "rem", "rcp", "sqrt"):
        return "special" if {"approx", "full"} & set(modifiers) else "routine"
    if op == "cvt":
        return "special" if "f" in (modifiers[-1][0], modifiers[-2][0]) else "integer"
    by_type = {"f32": "single", "f64": "double"}.get(modifiers[-1] if modifiers else "", "integer")
    return _BY_NAME.get(op, by_type)


def block_costs(block: Block) -> Counter[str]:
    """`rounds` counts global loads that wait for one another: for an address, or behind a store that may overlap."""
    costs: Counter[str] = Counter()
    ready: dict[str, tuple[int, int]] = {}
    fence = (0, 0)
    for instruction in block.instructions:
        kind = _kind(instruction)
        slots, latency = _COSTS[kind]
        is_load = kind == "global" and bool(instruction.outputs)
        waits = [ready[name] for name in (*instruction.inputs, instruction.base, instruction.guard) if name in ready]
        if is_load and "nc" not in instruction.modifiers:
            waits.append(fence)
        rounds, cycles = map(max, zip((0, 0), (0, 0), *waits, strict=True))
        done = (rounds + is_load, cycles + latency)
        ready |= dict.fromkeys(instruction.outputs, done)
        costs[kind] += 1
        costs["slots"] += slots
        if instruction.op == "fma":
            costs[f"fused {kind}"] += 1
        costs["rounds"], costs["chain"] = max(costs["rounds"], done[0]), max(costs["chain"], done[1])
        if is_load:
            costs["loaded words"] += -(-instruction.width // 4)
            costs["loads"] += 1
            costs["read-only loads"] += "nc" in instruction.modifiers
        elif kind == "barrier":
            fence = (costs["rounds"], costs["chain"])
        elif kind == "global":
            fence = (max(fence[0], done[0]), max(fence[1], done[1]))
    return costs
