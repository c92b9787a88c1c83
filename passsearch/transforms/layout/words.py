"""A shared layout as sentences: what it gains, and the change to the source that does the same."""

from passsearch.formats.options.shared_layout import SharedLayout


def layout_sentence(layout: SharedLayout) -> str:
    gain = ""
    if layout.wavefronts:
        before, after = layout.wavefronts
        gain = f"By the bank model, a warp's access takes {before:g} wavefronts before, and {after:g} after. "
    return f"Shared array {layout.summary()}. {gain}In the source: {source_change(layout)}."


def source_change(layout: SharedLayout) -> str:
    return (layout.unit == layout.element and _along_dimensions(layout)) or _on_flat_index(layout)


def _declared(name: str, *shape: object) -> str:
    return name + "".join(f"[{extent}]" for extent in shape)


def _along_dimensions(layout: SharedLayout) -> str:
    """Empty unless the map follows the last two dimensions."""
    if len(layout.shape) < 2:
        return ""
    *outer, rows, columns = layout.shape
    name, turn, padding, swizzle = layout.name, layout.permutation, layout.padding, layout.swizzle
    old, dots = _declared(name, *layout.shape), ["..."] * len(outer)
    if swizzle:
        bits = columns.bit_length() - 1
        fits = swizzle.base + swizzle.bits <= bits <= swizzle.base + swizzle.shift
        if turn or outer or columns.bit_count() > 1 or not fits:
            return ""
        shift = swizzle.shift - bits
        row = f"(r >> {shift})" if shift > 0 else f"(r << {-shift})" if shift else "r"
        return f"write {name}[r][c ^ ({row} & {swizzle.mask})] for every {name}[r][c]"
    if turn and (turn.rows, turn.columns, turn.run) != (rows, columns, 1):
        return ""
    rows, columns = (columns, rows) if turn else (rows, columns)
    if padding and padding.row != columns:
        return ""
    new = _declared(name, *outer, rows, columns + (padding.gap if padding else 0))
    indices = f", and write {_declared(name, *dots, 'c', 'r')} for every {_declared(name, *dots, 'r', 'c')}"
    return f"declare {new} in place of {old}{indices if turn else ''}"


def _on_flat_index(layout: SharedLayout) -> str:
    steps = []
    if turn := layout.permutation:
        row = turn.columns * turn.run
        terms = [f"i / {turn.rows * row} * {turn.rows * row}"] * (turn.rows * row < layout.count)
        terms.append(f"i / {turn.run} % {turn.columns} * {turn.rows * turn.run} + i / {row} % {turn.rows} * {turn.run}")
        steps.append(" + ".join(terms + [f"i % {turn.run}"] * (turn.run > 1)))
    if layout.swizzle:
        steps.append(f"i ^ ((i >> {layout.swizzle.shift}) & {layout.swizzle.mask})")
    if layout.padding:
        steps.append(f"i + i / {layout.padding.row} * {layout.padding.gap}")
    parts = "elements" if layout.unit == layout.element else f"words of {layout.unit} bytes"
    count = max(map(layout.place, range(layout.count))) + 1
    changes = ", then ".join(f"i = {step}" for step in steps or ["i"])
    return f"give {layout.name} {count} {parts} in one dimension, and change each flat index by {changes}"
