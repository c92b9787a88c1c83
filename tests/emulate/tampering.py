"""A sandbox whose compiler is changed on purpose. The changes happen in the sandbox's forked process."""

from passsearch.compile.prepare import extract
from passsearch.transforms import fusion
from passsearch.transforms.facts import no_alias
from passsearch.transforms.transform import Stage


class Tampered:
    def __init__(self, sandbox, change):
        self.sandbox, self.change = sandbox, change

    def close(self):
        self.sandbox.close()

    def call(self, function, *args, **kwargs):
        return self.sandbox.call(_call_after, self.change, function, args, kwargs)


def _call_after(change, function, args, kwargs):
    change()
    return function(*args, **kwargs)


def share_no_math_calls():
    extract.share_math_calls = lambda module: None


def fuse_after_the_facts():
    """A fixed scalar then folds a product that the baseline fuses."""
    fusion.Fuse.STAGE = Stage.MEMORY


def use_the_noalias_attribute():
    """LLVM then reuses loads across barriers."""

    def apply(module, kernel, reach):
        for index in (1, 2):
            kernel.add_attribute("noalias", index=index)
        return ()

    no_alias.apply_no_alias = apply
