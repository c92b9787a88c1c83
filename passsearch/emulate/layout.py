"""What the translated code and the process that runs it agree on."""

from enum import IntEnum

MAX_THREADS = 1024

# Below 4 GiB, since kernels keep shared addresses in 32 bits.
SHARED_BASE, SHARED_LIMIT = 0x7000_0000, 1 << 20
# The part of shared memory that the driver keeps for cooperative groups.
RESERVED_SHARED = SHARED_BASE + SHARED_LIMIT - 1024
ARGUMENTS_BASE, ARGUMENTS_LIMIT = 0x7100_0000, 1 << 20
# Room for CUDA's 512 KiB of local memory. The odd stride spreads the stacks over the cache's sets.
STACKS_BASE, STACK_BYTES = 0x8000_0000, 0x9_0140
STACKS_END = STACKS_BASE + MAX_THREADS * STACK_BYTES

# The 32-bit words of `emulate.registers`.
REGISTERS = (*(f"{name}.{axis}" for name in ("ntid", "ctaid", "nctaid") for axis in "xyz"), "dynamic_smem_size")


class Stop(IntEnum):
    """The exit statuses with which a kernel ends its process."""

    DEADLOCK = 70
    TRAP = 71
    ASSERTION = 72
