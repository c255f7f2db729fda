"""A result as a title, some lines and some tables; and that as plain text or notebook HTML."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from leastwise.display.console import for_console
from leastwise.display.tabular import NO_MATHEMATICS, Tabular, escaped


@dataclass(frozen=True)
class Panel:
    title: str
    parts: Sequence[str | pl.DataFrame]
    notes: Sequence[str] = ()

    def as_text(self) -> str:
        blocks = [for_console(self.title)]
        for part in self.parts:
            if isinstance(part, str):
                blocks.append("\n".join(map(for_console, part.split("\n"))))
            else:
                blocks.append(Tabular.for_screen(part).as_text())
        if self.notes:
            blocks.append("\n".join(f"Note: {for_console(note)}" for note in self.notes))
        return "\n\n".join(blocks)

    def as_html(self) -> str:
        blocks = [f"<p><strong>{escaped(self.title)}</strong></p>"]
        for part in self.parts:
            if isinstance(part, str):
                lines = map(escaped, part.split("\n"))
                blocks.append(f"<p>{'<br>'.join(lines)}</p>")
            else:
                blocks.append(Tabular.for_screen(part).as_html())
        blocks += [f"<p><em>Note: {escaped(note)}</em></p>" for note in self.notes]
        return f'<div class="{NO_MATHEMATICS}">{"".join(blocks)}</div>'
