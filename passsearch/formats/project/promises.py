"""What a project says of a kernel's launches, where no guard can check it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Promises:
    # No pointer argument reaches memory that another writes.
    restrict: bool = False
    # The application never reads or changes a captured kernel node.
    unedited_graphs: bool = False
