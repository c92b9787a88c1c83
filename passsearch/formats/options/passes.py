"""The allow-lists of LLVM passes and options, and the syntax of a pipeline."""

import re

from passsearch.errors import shortened

MAX_PASSES = 200

MODULE_PASSES = frozenset({"default", "globaldce", "globalopt", "ipsccp", "inline"})
LOOP_PASSES = frozenset({
    "indvars", "licm", "loop-deletion", "loop-flatten", "loop-idiom", "loop-instsimplify", "loop-reduce",
    "loop-rotate", "loop-simplifycfg", "loop-unroll-full", "loop-unroll-and-jam", "simple-loop-unswitch",
})  # fmt: skip
FUNCTION_PASSES = frozenset({
    "adce", "aggressive-instcombine", "bdce", "consthoist", "constraint-elimination", "correlated-propagation",
    "dce", "div-rem-pairs", "dse", "early-cse", "flatten-cfg", "float2int", "gvn", "gvn-hoist",
    "infer-address-spaces", "infer-alignment", "instcombine", "instsimplify", "jump-threading", "lcssa",
    "load-store-vectorizer", "loop-load-elim", "loop-simplify", "loop-sink", "loop-unroll", "loop-vectorize",
    "mem2reg", "memcpyopt", "mldst-motion", "nary-reassociate", "reassociate", "sccp",
    "separate-const-offset-from-gep", "simplifycfg", "sink", "slp-vectorizer", "slsr", "speculative-execution",
    "sroa", "tailcallelim", "vector-combine",
})  # fmt: skip
_ADAPTORS = frozenset({"module", "cgscc", "function", "loop", "loop-mssa"})

# Each option with its least and greatest value. None of them changes floating-point results.
OPTIONS: dict[str, tuple[int, int]] = {
    "disable-lsr": (0, 1),
    "disable-machine-licm": (0, 1),
    "disable-machine-sink": (0, 1),
    "disable-nvptx-load-store-vectorizer": (0, 1),
    "enable-load-pre": (0, 1),
    "enable-pre": (0, 1),
    "indvars-widen-indvars": (0, 1),
    "jump-threading-threshold": (0, 100),
    "nvptx-sched4reg": (0, 1),
    "phi-node-folding-threshold": (0, 100),
    "two-entry-phi-node-folding-threshold": (0, 100),
    "unroll-allow-partial": (0, 1),
    "unroll-count": (1, 1024),
    "unroll-max-count": (1, 1024),
    "unroll-partial-threshold": (0, 100_000),
    "unroll-runtime": (0, 1),
    "unroll-threshold": (0, 100_000),
}

_ELEMENT = re.compile(r"\s*([a-z][a-z0-9-]*)(<[A-Za-z0-9;=-]{1,200}>)?\s*(\(|(?:\)\s*)*(?:,|$))")


def split_pipeline(pipeline: str) -> list[str]:
    """The passes of a pipeline in order. `opt`'s adaptors, as in `function(gvn)`, are accepted and dropped."""
    passes: list[str] = []
    position = depth = 0
    while position < len(pipeline):
        element = _ELEMENT.match(pipeline, position)
        if not element:
            raise ValueError(f"the pass pipeline is malformed at {pipeline[position : position + 30]!r}")
        name, parameters, ending = element.groups("")
        if ending == "(" and name in _ADAPTORS:
            depth += 1
        elif ending != "(" and name in MODULE_PASSES | FUNCTION_PASSES | LOOP_PASSES:
            passes.append(name + parameters)
            depth -= ending.count(")")
        else:
            raise ValueError(f"the pass {shortened(name)!r} is not on the allow-list in docs/manifest.md")
        if len(passes) > MAX_PASSES:
            raise ValueError(f"the pass pipeline has over {MAX_PASSES} passes")
        position = element.end()
    if depth:
        raise ValueError("the pass pipeline has unbalanced parentheses")
    return passes


def llvm_pipeline(pipeline: str) -> str:
    """The pipeline as LLVM's parser wants it, with each pass in the adaptor for its level."""
    elements = []
    for element in split_pipeline(pipeline):
        name = element.partition("<")[0]
        if element == "instcombine":
            # On its own, instcombine aborts unless one round reaches a fixed point.
            element = "instcombine<no-verify-fixpoint>"
        if name in LOOP_PASSES:
            element = f"{'loop-mssa' if name in ('licm', 'simple-loop-unswitch') else 'loop'}({element})"
        if name == "inline":
            element = f"cgscc({element})"
        elements.append(element if name in MODULE_PASSES else f"function({element})")
    return ",".join(elements)


def check_options(options: dict[str, int]) -> None:
    for name, value in options.items():
        if name not in OPTIONS:
            raise ValueError(f"the LLVM option {shortened(name)!r} is not on the allow-list in docs/manifest.md")
        least, greatest = OPTIONS[name]
        if not least <= value <= greatest:
            raise ValueError(f"the LLVM option {name!r} must be between {least} and {greatest}")
