"""Why a launch runs the original, beside the conditions' own reasons. The guard's C++ has them by name."""

from enum import StrEnum


class Reason(StrEnum):
    ATTRIBUTE = "the launch has an attribute that guards do not know"
    BLOCK = "the block differs"
    CLUSTER = "the new shape would break the launch's clusters"
    COOPERATIVE = "the launch is cooperative"
    DEVICE = "the GPU has another architecture, or the variant does not fit the launch's resources"
    DISABLED = "PASSSEARCH_DISABLE is set"
    FAILED = "the variant's launch failed"
    FUNCTOR = "the kernel's file has not copied a whole functor from the host to __constant__ memory"
    GRAPH = "the launch is in a graph, and passsearch.toml does not promise unedited-graphs"
    MEMORY = "a pointer is into pinned, foreign or twice-mapped memory, or into mapped memory with no known extent"
    ORDER = "the launch may begin before the kernel before it ends, and the variant reads through the read-only cache"
    OVERLAP = "two pointers may overlap"
    SHAPE = "the new shape does not divide the launch"
    UNSEEN = "no guard saw the launch: it came through the driver, another binary, or a file that has no guard"
