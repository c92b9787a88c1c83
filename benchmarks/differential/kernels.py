"""Seeded random kernels, free of races and undefined behaviour however their arrays overlap by whole rows.

`out`, `a` and `b` have four rows, and a thread touches only its own column of them. A product that can fuse is used
once, so that every fusion mode is the baseline's.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from string import Template

ROWS, ALLOCATION_BYTES, MAX_THREADS, TABLE_LENGTH = 4, 16 << 10, 256, 64
SIZES = {"float": 4, "double": 8, "unsigned": 4}
LITERAL = "0123456789abcdef"
_OPCODES = ("add", "mul", "ld", "st", "ret", "bra", "setp", "cvta")
_PARAMETERS = (
    "T* out, const T* a, const T* b, const unsigned* table, unsigned* bins, int w, int h, int pitch, int k, int lo, "
    "float gain, const unsigned* extra, bool turns"
)

# Each $name is drawn afresh wherever it stands.
_ANY_TYPE = (
    "$u += $integer;",
    "$u ^= $integer;",
    "own[$u % 4] += $integer;",
    "$x = $x * $constant + $load;",
    "$x += $load;",
    "$x = $load;",
    "$x -= T($integer % 64);",
    "$store = $x;",
    "$store = $load;",
    "$store += $load;",
    "$store = T(own[$u % 4] % 512);",
    "$u += less($x, $load);",
    "if (turns) $u += $integer; else if (gain > 0.6f) $x = $load;",
    "if (extra) $u ^= extra[$u % 16];",
    "{ const T* planes[2] = {a, a + pitch}; OUT(0) = A(0) * 3; for (int j = 0; j < 2; ++j) y += planes[j][AT(0)]; }",
    "{ const T* planes[2] = {b, b + pitch}; OUT(0) = B(0) * 3; for (int j = 0; j < 2; ++j) y -= planes[j][AT(0)]; }",
    "{ struct { T x; unsigned u; } both[2] = {{x, u}, {$load, v}}; y = both[$u % 2].x; v += both[k % 2].u; }",
    f'{{ assert(i >= 0); $u += "{LITERAL}"[$u % 16]; }}',
)
_FLOATING = (
    "$store = $load * T(k);",
    "$store = $load * T(k - 2);",
    "$store = $load - T(k);",
    "$store = $load * T(k) - T(k - 1);",
    "{ T p = 1; for (int j = 0; j < k; ++j) p *= $load; $store = p; }",
    "{ const T t = $load; u += t > 2; $store = of_bits(bits(t) $mask); }",
    "$store = copysign($load, T(k - 2));",
    "$store = -$load;",
    "$store = fabs($x);",
    "$x = fmax($x, $load);",
    "$store = $load / $x;",
    "$store = $load / T(gain);",
    "$store = $function($load);",
)
# Loads that all threads share, and ones that lie far apart.
TABLE_LOOPS = (
    "for (int j = 0; j < w / 2; ++j) v = 3 * v + table[j + k];",
    "for (int j = 0; j < 19; ++j) u = 5 * u ^ table[24 * i + j];",
)
# Where arrays overlap by rows, these turns depend on one another.
_ROW_LOOPS = (
    "for (int j = 0; j < k % 4 + 1; ++j) OUT(j) = A(j) + B(3 - j);",
    "for (int j = 1; j < k % 4 + 1; ++j) OUT(j) = OUT(j - 1) - A(j);",
    "for (int j = k % 4; j >= 0; --j) OUT(j) += OUT(3 - j) + T(table[j] % 64);",
    "for (int j = 0; j < k % 2 + 1; ++j) OUT(2 * j) = OUT(2 * j + 1) + B(j);",
)
_ATOMIC = ("atomicAdd(bins + $u % 16, $integer);", "atomicMax(bins + 16 + $u % 16, $integer);")
# The CPU executor has neither a GPU's small stack nor nvcc's own folding to compare with.
_GPU_ONLY = (
    "$u += descend(table[k] % 2 * 4000, $u);",
    "{ const T weights[2] = {1, 3}; for (int j = 0; j < 2; ++j) OUT(j) = A(j) * weights[j]; }",
)
_COOPERATING = (
    "{ line[t] = x; __syncthreads(); y += line[(5 * t + k) % threads]; __syncthreads(); }",
    "{ tile[t % 16][t / 16] = u; __syncthreads(); const int s = threads - 1 - t; "
    "v += tile[s % 16][s / 16]; __syncthreads(); }",
    "{ const T got = [&](T own) { line[t] = own; __syncthreads(); return line[threads - 1 - t]; }(inside ? x : T(0)); "
    "if (inside) y += got; __syncthreads(); }",
    "u ^= __shfl_xor_sync(~0u, v, $lane);",
    "v += __ballot_sync(~0u, u % 3 == 1);",
)
_NESTING = (
    "if ($integer % 3 == 1) { @ } else { @ }",
    "if (less($x, $load)) { @ }",
    "for (int j = 0; j < $bound; ++j) { @ u += table[j]; @ }",
    "for (int j = $bound; j > 0; --j) { @ if ($integer % 5 == 0) break; @ }",
)
_INSIDE, _UNIFORM_LOOP = "if (inside) { @ }", "for (int j = 0; j < k; ++j) { @ }"


@dataclass(frozen=True)
class Statement:
    """Each @ in its text stands for one of its bodies."""

    text: str
    bodies: tuple[tuple["Statement", ...], ...] = ()

    def __str__(self) -> str:
        first, *rest = self.text.split("@")
        return first + "".join(" ".join(map(str, body)) + part for body, part in zip(self.bodies, rest, strict=True))


@dataclass(frozen=True)
class Kernel:
    name: str
    element: str
    # The index of an array's first element, as C. The caller passes each array less that many elements.
    origin: str
    is_planar: bool
    takes_struct: bool
    cooperates: bool
    body: tuple[Statement, ...]
    is_one_loop: bool = False
    has_dynamic_memory: bool = False

    @property
    def source(self) -> str:
        parameters = _PARAMETERS.replace("T", self.element)
        names = ", ".join(parameter.split()[-1] for parameter in parameters.split(","))
        signature = f"Arguments<{self.element}> all" if self.takes_struct else parameters
        shared = f"{'DYNAMIC' if self.has_dynamic_memory else 'STATIC'}; SHARED;" * self.cooperates
        return "\n".join([
            f"#define ORIGIN ({self.origin})",
            f'extern "C" __global__ void {self.name}({signature}) {{',
            f"  using T = {self.element};",
            f"  const auto& [{names}] = all;" * self.takes_struct,
            f"  {'PLANE' if self.is_planar else 'LINE'}; {shared} STATE;",
            *(f"  {statement}" for statement in self.body),
            "  if (inside) OUT(0) = y + T((u + 3 * v + own[u % 4]) % 256);" * (not self.is_one_loop),
            "}",
            "#undef ORIGIN",
        ])  # fmt: skip

    def simpler(self) -> Iterator["Kernel"]:
        """Each lacks one statement, or has a statement's body in its place."""
        return (replace(self, body=body) for body in _simpler(self.body))


def _simpler(body: tuple[Statement, ...]) -> Iterator[tuple[Statement, ...]]:
    for index, statement in enumerate(body):
        before, after = body[:index], body[index + 1 :]
        yield before + after
        for place, inner in enumerate(statement.bodies):
            if statement.text != _INSIDE:
                yield before + inner + after
            for smaller in _simpler(inner):
                bodies = (*statement.bodies[:place], smaller, *statement.bodies[place + 1 :])
                yield (*before, replace(statement, bodies=bodies), *after)


class _Words(dict[str, str]):
    def __init__(self, chance: random.Random) -> None:
        self._chance = chance
        self._row = ("0", "0", "1", "3", "u % 4", "k % 4") if chance.random() < 0.5 else ("0",)

    def __missing__(self, name: str) -> str:
        choose = self._chance.choice
        if name == "integer":
            return self._integer(2)
        return choose({
            "u": "uv",
            "x": "xy",
            "load": [f"{array}({row})" for array in ("A", "A", "B", "OUT") for row in self._row],
            "store": [f"OUT({row})" for row in self._row],
            "constant": [f"T({self._chance.uniform(0.3, 2.9):.6f})"],
            "mask": ("^ sign<T>", "& ~sign<T>", "| sign<T>", "^ (sign<T> * k)"),
            "function": ("sqrt", "exp", "sin", "tanh", "floor"),
            "bound": ("k", "3", "i % 4", "w / 16"),
            "lane": ("1", "5", "16"),
        }[name])  # fmt: skip

    def _integer(self, depth: int) -> str:
        choose = self._chance.choice
        if not depth:
            return choose(("u", "v", "unsigned(k)", f"{self._chance.randrange(1, 99)}u", "own[v % 4]", "table[u % 64]"))
        left, right = self._integer(depth - 1), self._integer(depth - 1)
        return choose((
            *(f"({left} {operator} {right})" for operator in "+-*^|"),
            f"({left} / ({right} | 1))",
            f"({left} << {right} % 32)",
            f"unsigned(int({left}) >> {self._chance.randrange(1, 31)})",
            f"(int({left}) < int({right}) ? u : v)",
            f"min({left}, {right})",
        ))  # fmt: skip


def random_kernel(chance: random.Random, index: int, is_on_gpu: bool) -> Kernel:
    element, words = chance.choice(("float", "float", "float", "double", "unsigned")), _Words(chance)
    plain = [*_ANY_TYPE, *_FLOATING * (element != "unsigned"), *_GPU_ONLY * is_on_gpu]
    plain += _ATOMIC * 2 * (chance.random() < 0.25)
    cooperates = chance.random() < 0.3

    def statement(depth: int) -> Statement:
        text = chance.choice(_NESTING if depth and chance.random() < 0.35 else plain)
        return Statement(Template(text).substitute(words), tuple(body(depth - 1, 2) for _ in range(text.count("@"))))

    def body(depth: int, most: int) -> tuple[Statement, ...]:
        return tuple(statement(depth) for _ in range(chance.randint(1, most)))

    parts = [Statement(_INSIDE, (body(2, 4),))]
    for _ in range(chance.randint(1, 2) * cooperates):
        exchange = (
            Statement(Template(chance.choice(_COOPERATING)).substitute(words)),
            Statement(_INSIDE, (body(1, 2),)),
        )
        parts += [Statement(_UNIFORM_LOOP, (exchange,))] if chance.random() < 0.4 else exchange
    if chance.random() < 0.25:
        parts.insert(0, Statement(_INSIDE, ((Statement(chance.choice(TABLE_LOOPS)),),)))
    if is_one_loop := not cooperates and chance.random() < 0.12:
        parts = [Statement(_INSIDE, ((Statement(chance.choice(_ROW_LOOPS)),),))]
    displaced = ("1", "lo", str(ALLOCATION_BYTES // SIZES[element]), f"-{ROWS} * pitch")
    return Kernel(
        name=_OPCODES[index] if index < len(_OPCODES) and chance.random() < 0.1 else f"kernel_{index}",
        element=element,
        origin=chance.choice(displaced) if chance.random() < 0.3 else "0",
        is_planar=chance.random() < 0.4,
        takes_struct=chance.random() < 0.3,
        cooperates=cooperates,
        body=tuple(parts),
        is_one_loop=is_one_loop,
        has_dynamic_memory="line[" in "".join(map(str, parts)) and chance.random() < 0.6,
    )
