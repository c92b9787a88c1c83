"""NVVM's intrinsics for registers, barriers, warps and memory, on top of runtime.ll."""

import re

from passsearch.emulate.bodies import Body
from passsearch.emulate.layout import REGISTERS, SHARED_BASE, SHARED_LIMIT, STACKS_BASE, STACKS_END
from passsearch.nvidia.limits import WARP_SIZE

_BARRIER = re.compile(r"barrier\.cta\.(?:sync|red\.(popc|and|or))(?:\.aligned)?\.(all|count)")
_SHUFFLE = re.compile(r"shfl\.sync\.(idx|up|down|bfly)\.([if]32)(p?)")
_VOTE = re.compile(r"vote\.(all|any|uni|ballot)\.sync")
_MATCH = re.compile(r"match\.(any|all)\.sync\.(i32|i64)p?")
_REDUCE = re.compile(r"redux\.sync\.(add|min|max|umin|umax|and|or|xor)")
_SCOPED_ATOMIC = re.compile(r"atomic\.([a-z]+)\.gen\.([if])\.(?:cta|sys)\..*")
_ATOMICS = {"exch": "xchg", "inc": "uinc_wrap", "dec": "udec_wrap"}
_NEUTRAL = {"min": 2**31 - 1, "max": -(2**31), "umin": -1, "and": -1}
# Each mask is `(first << lane) ^ flip`.
_LANE_MASKS = {"eq": (1, 0), "ge": (-1, 0), "gt": (-2, 0), "lt": (-1, -1), "le": (-2, -1)}
_WINDOWS = {"shared": (SHARED_BASE, SHARED_LIMIT), "local": (STACKS_BASE, STACKS_END - STACKS_BASE)}


def needs_fibers(name: str) -> bool:
    """Threads meet in it, or it asks whether an address lies on a fiber's stack."""
    return name.startswith(("bar", "shfl", "vote", "match", "redux", "isspacep.global", "isspacep.local"))


def define_thread_intrinsic(name: str, body: Body) -> bool:
    """`name` lacks the prefix `llvm.nvvm.`. Returns whether it is known."""
    if name.startswith("read.ptx.sreg.") and (value := _register(name.removeprefix("read.ptx.sreg."), body)):
        body.gives(value)
    elif barrier := _BARRIER.fullmatch(name):
        _barrier(body, barrier[1], has_count=barrier[2] == "count")
    elif shuffle := _SHUFFLE.fullmatch(name):
        _shuffle(body, shuffle[1], is_float=shuffle[2] == "f32", has_predicate=bool(shuffle[3]))
    elif vote := _VOTE.fullmatch(name):
        _vote(body, vote[1])
    elif match := _MATCH.fullmatch(name):
        _match(body, match[1], match[2])
    elif reduction := _REDUCE.fullmatch(name):
        _reduce(body, reduction[1])
    elif atomic := _SCOPED_ATOMIC.fullmatch(name):
        operands = [f"{of} %{index}" for index, of in enumerate(body.parameters)]
        # LLVM's back end takes every integer here as signed.
        body.gives(read_modify_write(body, atomic[1], "f" if atomic[2] == "f" else "s", body.result, operands))
    elif name == "bar.warp.sync":
        _meet(body, "%0", "0")
        body.gives()
    elif name.startswith("cp.async.ca.shared.global.") and len(body.parameters) == 2:
        # It may arrive at any time up to the wait, so at once.
        moved = f"i{8 * int(name.rpartition('.')[2])}"
        value = body.let(f"load {moved}, {body.parameters[1]} %1, align 1")
        body.do(f"store {moved} {value}, {body.parameters[0]} %0, align 1")
        body.gives()
    elif name.startswith(("membar.", "nanosleep", "cp.async.wait.all")):
        body.gives()
    elif name.startswith(("ldg.global.", "ldu.global.")):
        body.gives(body.let(f"load {body.result}, {body.parameters[0]} %0, align 1"))
    elif name in ("isspacep.shared", "isspacep.local"):
        body.gives(_is_in(body, name.removeprefix("isspacep.")))
    elif name == "isspacep.global":
        body.gives(body.let(f"icmp eq i1 {_is_in(body, 'shared')}, {_is_in(body, 'local')}"))
    else:
        return False
    return True


def read_modify_write(body: Body, verb: str, kind: str, of: str, operands: list[str]) -> str:
    """PTX's `atom`. `kind` is its type's first letter, and the operands have their types, the address first."""
    if verb == "cas":
        pair = body.let(f"cmpxchg {', '.join(operands)} monotonic monotonic")
        return body.let(f"extractvalue {{{of}, i1}} {pair}, 0")
    operation = kind + verb if kind + verb in ("fadd", "umin", "umax") else _ATOMICS.get(verb, verb)
    return body.let(f"atomicrmw {operation} {', '.join(operands)} monotonic")


def _thread(body: Body) -> str:
    return body.let("load i32, ptr @emulate.thread")


def _lane(body: Body) -> str:
    return body.let(f"and i32 {_thread(body)}, {WARP_SIZE - 1}")


def _register(name: str, body: Body) -> str | None:
    kind, _, part = name.partition(".")
    if name in REGISTERS:
        return body.let(f"load i32, ptr getelementptr (i32, ptr @emulate.registers, i32 {REGISTERS.index(name)})")
    if kind == "tid" and part != "w":
        place = body.let(f"getelementptr [3 x i32], ptr @emulate.indices, i32 {_thread(body)}, i32 {'xyz'.index(part)}")
        return body.let(f"load i32, ptr {place}")
    if kind == "lanemask":
        first, flip = _LANE_MASKS[part]
        return body.let(f"xor i32 {body.let(f'shl i32 {first}, {_lane(body)}')}, {flip}")
    if name == "laneid":
        return _lane(body)
    return str(WARP_SIZE) if name == "warpsize" else None


def _is_in(body: Body, space: str) -> str:
    base, size = _WINDOWS[space]
    offset = body.let(f"sub i64 {body.let('ptrtoint ptr %0 to i64')}, {base}")
    return body.let(f"icmp ult i64 {offset}, {size}")


def _barrier(body: Body, reduction: str | None, has_count: bool) -> None:
    count, predicate = "%1" if has_count else "0", f"%{1 + has_count}" if reduction else "false"
    counts = body.let(f"call {{i32, i32}} @emulate.meet_block(i32 %0, i32 {count}, i1 {predicate})")
    arrived, trues = (body.let(f"extractvalue {{i32, i32}} {counts}, {index}") for index in (0, 1))
    if reduction in ("and", "or"):
        body.gives(body.let(f"icmp eq i32 {trues}, {arrived}" if reduction == "and" else f"icmp ne i32 {trues}, 0"))
    else:
        body.gives(trues if reduction else "")


def _meet(body: Body, mask: str, offer: str) -> tuple[str, str]:
    """The lanes that took part, and the address of what each offered."""
    members = body.let(f"call i32 @emulate.meet_warp(i32 {mask}, i64 {offer})")
    return members, body.let(f"getelementptr [32 x i64], ptr @emulate.inboxes, i32 {_thread(body)}")


def _spread(body: Body, of: str, value: str) -> str:
    one = body.let(f"insertelement <32 x {of}> poison, {of} {value}, i32 0")
    return body.let(f"shufflevector <32 x {of}> {one}, <32 x {of}> poison, <32 x i32> zeroinitializer")


def _offering(body: Body, members: str, inbox: str, value: str) -> str:
    """The members that offered this value."""
    offers = body.let(f"load <32 x i64>, ptr {inbox}, align 8")
    equal = body.let(f"icmp eq <32 x i64> {offers}, {_spread(body, 'i64', value)}")
    return body.let(f"and i32 {members}, {body.let(f'bitcast <32 x i1> {equal} to i32')}")


def _shuffle(body: Body, mode: str, is_float: bool, has_predicate: bool) -> None:
    bits = body.let("bitcast float %1 to i32") if is_float else "%1"
    _, inbox = _meet(body, "%0", body.let(f"zext i32 {bits} to i64"))
    lane, step, clamp = _lane(body), body.let("and i32 %2, 31"), body.let("and i32 %3, 31")
    # The last operand packs the lane bits that name a segment, and the bound within it.
    segment = body.let(f"and i32 {body.let('lshr i32 %3, 8')}, 31")
    within = body.let(f"xor i32 {segment}, 31")
    first = body.let(f"and i32 {lane}, {segment}")
    bound = body.let(f"or i32 {first}, {body.let(f'and i32 {clamp}, {within}')}")
    if mode == "idx":
        wanted = body.let(f"or i32 {first}, {body.let(f'and i32 {step}, {within}')}")
    else:
        operation = {"up": "sub", "down": "add", "bfly": "xor"}[mode]
        wanted = body.let(f"{operation} i32 {lane}, {step}")
    is_valid = body.let(f"icmp {'sge' if mode == 'up' else 'sle'} i32 {wanted}, {bound}")
    source = body.let(f"select i1 {is_valid}, i32 {wanted}, i32 {lane}")
    place = body.let(f"getelementptr i64, ptr {inbox}, i32 {source}")
    value = body.let(f"load {'float' if is_float else 'i32'}, ptr {place}")
    body.gives(*([value, is_valid] if has_predicate else [value]))


def _vote(body: Body, mode: str) -> None:
    offer = body.let("zext i1 %1 to i64")
    members, inbox = _meet(body, "%0", offer)
    chosen = _offering(body, members, inbox, offer if mode == "uni" else "1")
    if mode != "ballot":
        chosen = body.let(f"icmp ne i32 {chosen}, 0" if mode == "any" else f"icmp eq i32 {chosen}, {members}")
    body.gives(chosen)


def _match(body: Body, mode: str, of: str) -> None:
    offer = body.let("zext i32 %1 to i64") if of == "i32" else "%1"
    members, inbox = _meet(body, "%0", offer)
    alike = _offering(body, members, inbox, offer)
    if mode == "any":
        body.gives(alike)
    else:
        agree = body.let(f"icmp eq i32 {alike}, {members}")
        body.gives(body.let(f"select i1 {agree}, i32 {members}, i32 0"), agree)


def _reduce(body: Body, operation: str) -> None:
    members, inbox = _meet(body, "%1", body.let("zext i32 %0 to i64"))
    offers = body.let(f"trunc <32 x i64> {body.let(f'load <32 x i64>, ptr {inbox}, align 8')} to <32 x i32>")
    takes_part = body.let(f"bitcast i32 {members} to <32 x i1>")
    neutral = f"splat (i32 {_NEUTRAL.get(operation, 0)})"
    values = body.let(f"select <32 x i1> {takes_part}, <32 x i32> {offers}, <32 x i32> {neutral}")
    signed = f"s{operation}" if operation in ("min", "max") else operation
    body.gives(body.let(f"call i32 @llvm.vector.reduce.{signed}(<32 x i32> {values})"))
