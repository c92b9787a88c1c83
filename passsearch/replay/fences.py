"""The mapped bytes around a recording's buffers. No kernel may write to them, and a write there does not fault."""

from collections.abc import Sequence

from passsearch.replay.address_space import Range

# So that a buffer at the edge of a page has a fence on the next, where that is mapped.
_MARGIN = 4096


def fences(buffers: Sequence[Range], mapped_pages: set[int], page_size: int) -> list[Range]:
    """Each lies within one page."""
    edges = {
        edge // page_size * page_size
        for start, end in buffers
        for edge in (start - _MARGIN, start, end - 1, end + _MARGIN - 1)
    }
    found = []
    for page in sorted(edges & mapped_pages):
        free, page_end = page, page + page_size
        for start, end in (
            *sorted(span for span in buffers if span[0] < page_end and page < span[1]),
            (page_end, page_end),
        ):
            found += [(free, start)] * (free < start)
            free = max(free, end)
    return found
