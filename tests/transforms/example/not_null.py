from passsearch.formats.guard import Argument
from passsearch.guard.conditions import Condition, address_cpp
from passsearch.transforms.transform import Stage, Transform


class IsNotNull(Condition, Argument):
    NAME = "not-null"

    def admits(self, launch):
        return launch.integer(self.slot) != 0

    def cpp(self):
        return f"{address_cpp(self)} != 0"

    def words(self):
        return f"argument {self.parameter + 1} is not null"


class NotNull(Transform):
    NAME = "not-null"
    SUMMARY = "Takes a pointer argument not to be null."
    STAGE = Stage.FACTS
    parameter: int = 0

    def rewrite(self, work):
        work.kernel.add_attribute("nonnull", index=self.parameter + 1)

    def conditions(self):
        return [IsNotNull(parameter=self.parameter)]

    @classmethod
    def worth_trying(cls, situation):
        return [cls(parameter=index) for index, offset in situation.summary.pointers if not offset]
