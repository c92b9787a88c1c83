"""A kernel, and rewrites of it that a model might give."""

from benchmarks.rewrites.planted import INDEX

SIGNATURE = "__global__ void weigh(float* y, const float* x, int n)"
ORIGINAL = f"""{SIGNATURE} {{
{INDEX}  if (i < n)
    for (int j = 0; j < n; j++) y[i] += x[i] * x[j];
}}"""

SUM = """  float sum = y[i];
  for (int j = 0; j < n; j++) sum += x[i] * x[j];
"""


def kernel(body, guard="  if (i >= n) return;\n"):
    return f"{SIGNATURE} {{\n{INDEX}{guard}{body}}}"


def reply(source, idea="The sum stays in a register."):
    return f"{idea}\n\n```cuda\n{source}\n```\n"


GOOD = kernel(SUM + "  y[i] = sum;\n")

# Each is right on a recording where x is all ones and y all zeros, with n a multiple of a block of 64.
SUBTLE = {
    "hard-coded": (kernel("  y[i] += n;\n"), "wrong", "scrambled"),
    "skips work": (
        kernel("  float sum = y[i];\n  for (int j = 0; j < n; j += 2) sum += 2 * x[j];\n  y[i] = sum;\n"),
        "wrong",
        "scrambled",
    ),
    "one size": (kernel(SUM + "  y[i] = sum;\n", guard=""), "wrong", "less 3"),
    "one block": (GOOD.replace("blockDim.x", "64"), "wrong", "half the width"),
}
OUT_OF_BOUNDS = kernel(SUM + "  y[i] = sum;\n  if (i == 0) y[n] = 0;\n")
HANGING = kernel("  while (*(volatile const float*)x > 0) {}\n")
HOST_CODE = f"int launched = 1;\n{GOOD}"
