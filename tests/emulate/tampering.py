"""A sandbox whose compiler is changed on purpose. The changes happen in the sandbox's forked process."""

from passsearch.compile import stages
from passsearch.ir import extract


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
    fix_fusion, apply_scalars, postponed = stages.fix_fusion, stages.apply_scalars, []

    def apply_then_fuse(*args):
        apply_scalars(*args)
        fix_fusion(*postponed)

    stages.fix_fusion, stages.apply_scalars = lambda *args: postponed.extend(args), apply_then_fuse


def use_the_noalias_attribute():
    """LLVM then reuses loads across barriers."""

    def apply(module, kernel, reach):
        for index in (1, 2):
            kernel.add_attribute("noalias", index=index)
        return ()

    stages.apply_no_alias = apply
