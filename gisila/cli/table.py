"""Prints aligned columns of plain text. It escapes control characters, and is fast enough for ten thousand rows."""

from collections.abc import Collection, Iterable, Sequence

from gisila.terminal import printable


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[str] = ()) -> list[str]:
    """The columns under the headings in `right` are aligned to the right."""
    cells = [list(headings), *([_text(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligners = [str.rjust if heading in right else str.ljust for heading in headings]
    return [
        "   ".join(align(cell, width) for cell, width, align in zip(row, widths, aligners, strict=True)).rstrip()
        for row in cells
    ]


def fields(*pairs: tuple[str, object]) -> list[str]:
    """One labelled value to a line, leaving out the empty ones."""
    shown = [(label, value) for label, value in pairs if value not in (None, "")]
    width = max((len(label) for label, _ in shown), default=0) + 1
    return [f"{label + ':':{width}}  {_text(value)}" for label, value in shown]


def indented(text: str) -> list[str]:
    """Several lines of users' text, none of which can pass for a line of ours."""
    return [f"    {printable(line)}" for line in text.rstrip("\n").split("\n")]


def _text(cell: object) -> str:
    return f"{cell:,}" if isinstance(cell, int) else "-" if cell in (None, "") else printable(str(cell))
