"""Host functions, written as LLVM text, that take the place of what only a GPU has."""

from collections.abc import Sequence

from passsearch.llvm.builder import Builder
from passsearch.llvm.module import Module
from passsearch.llvm.types import Type
from passsearch.llvm.values import Value


class Body:
    """One basic block of a function whose parameters are %0, %1 and so on."""

    def __init__(self, result: Type, parameters: Sequence[Type]) -> None:
        self.result = str(result)
        self.parameters = [str(parameter) for parameter in parameters]
        self.attributes = "alwaysinline"
        self.lines: list[str] = []

    @classmethod
    def like(cls, call: Value) -> "Body":
        return cls(call.type, [argument.type for argument in call.arguments])

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, instruction: str) -> str:
        """Appends an instruction, and returns the name of its value."""
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def intrinsic(self, name: str, of: str, *operands: str) -> str:
        """Calls an intrinsic whose operands and result all have one type."""
        return self.let(f"call {of} @llvm.{name}({', '.join(f'{of} {operand}' for operand in operands)})")

    def gives(self, *values: str) -> None:
        """Returns nothing, a value, or the members of a struct."""
        if len(values) < 2:
            self.do(f"ret {self.result} {''.join(values)}")
            return
        whole = "poison"
        for index, (member, value) in enumerate(zip(self.result.strip("{ }").split(", "), values, strict=True)):
            whole = self.let(f"insertvalue {self.result} {whole}, {member} {value}, {index}")
        self.gives(whole)


class Bodies:
    """Gathers the functions that a module comes to call. Equal ones are defined once."""

    def __init__(self, module: Module, label: str) -> None:
        self._module = module
        self._label = label
        self._names: dict[tuple[str, str], str] = {}

    def call(self, body: Body, result: Type, arguments: Sequence[Value], before: Value) -> Value:
        text = "\n".join([f"({', '.join(body.parameters)}) {body.attributes} {{", *body.lines, "}"])
        name = self._names.setdefault((body.result, text), f"emulate.{self._label}.{len(self._names)}")
        return Builder(self._module, before).call(name, result, arguments)

    def replace(self, instruction: Value, arguments: Sequence[Value], body: Body) -> None:
        instruction.erase(self.call(body, instruction.type, arguments, instruction))

    def link(self, runtime: str = "") -> None:
        definitions = [f"define {result} @{name}{text}" for (result, text), name in self._names.items()]
        self._module.link(Module("\n".join([runtime, *definitions]).encode(), self._module.target))
