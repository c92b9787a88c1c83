"""The steps that dependent.cu's kernels are tested with, on the CPU and on a GPU."""

CASES = [
    ("triggers_first", "jam:x=4"),
    ("triggers_first", "jam:x=3,run=1,block=32x1x1 early-loads"),
    ("waits_first", "retile:x=96"),
    ("waits_first", "reshape:x=32 coarsen:x=2"),
    ("reads_ahead", "jam:x=2"),
    ("reads_ahead", "early-loads"),
    ("restricted", ""),
    ("restricted", "jam:x=4"),
    ("sums_warps", "jam:x=2"),
]
SIZES = (1, 37, 256, 1000)
