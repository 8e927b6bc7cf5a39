"""Printing. Text from jobs and servers is shown as it is, and never acts on the terminal."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

_UNLIMITED_WIDTH = 10_000


def plain(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds * 1000:.1f} ms"


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=datetime.isoformat))


def print_table(
    title: str, headings: Sequence[str], rows: Iterable[Sequence[str | int | None]]
) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, heading in enumerate(headings):
        if any(isinstance(row[column], int) for row in rows):
            table.add_column(heading, justify="right", overflow="fold")
        else:
            table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text("-" if cell is None else plain(str(cell))) for cell in row))
    # In a pipe or a file, a row stays on one line, where grep can find it.
    console = Console(width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH)
    console.print(Text(f"\n{plain(title)}", style="bold"))
    console.print(table)
