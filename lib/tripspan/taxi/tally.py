"""Counts of rows by reason, and the refusal of a file whose rows are mostly rejected."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from tripspan.errors import InputError
from tripspan.taxi.layouts import Layout
from tripspan.taxi.numbers import as_text
from tripspan.taxi.rules import REASONS, Reason, Rules

# A file with fewer rows is too small to be judged alone: partitioning puts a few stray rows in files of their own.
FEW_ROWS = 20

# These say nothing against a file: most for-hire rows have no zone, and files may overlap.
_HARMLESS = (Reason.FINE, Reason.UNKNOWN_ZONE, Reason.REPEAT, Reason.STRAY_DATE)
_ADVICE: dict[int, str] = {
    Reason.MALFORMED_ROW: "Each row needs as many fields as the header, and quotes around a field with a separator.",
    Reason.UNREADABLE_TIME: "Write times with their date, such as 2024-01-31 08:00:00.",
    Reason.UNREADABLE_PLACE: "Write coordinates as plain degrees, and zones as TLC's numbers.",
    Reason.UNREADABLE_DISTANCE: "Write distances as plain numbers, such as 2.5.",
    Reason.LATITUDE_AND_LONGITUDE_SWAPPED: "Exchange the names of those columns.",
    Reason.FAR_FROM_EVERY_ZONE: "The taxi job knows New York's streets and zones alone, whatever clean.city_box says.",
}


@dataclass
class Tally:
    """Rows by Reason code, with the first row of each code as an example: its number and its values."""

    counts: Counter[int] = field(default_factory=Counter)
    examples: dict[int, tuple[int, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, raw: pa.Table, reason: np.ndarray, layout: Layout) -> "Tally":
        tally = cls(Counter({code: int(count) for code, count in enumerate(np.bincount(reason)) if count}))
        for code in tally.counts.keys() - {Reason.FINE}:
            row = int(np.argmax(reason == code))
            shown = range(raw.num_columns) if code == Reason.MALFORMED_ROW else sorted(layout.columns.values())
            values = ((raw.field(at).name, as_text(raw.column(at)[row : row + 1])[0].as_py()) for at in shown)
            cells = (f"{name.strip()}={value or '(empty)'}" for name, value in values)
            tally.examples[code] = (row + 1, repr(", ".join(cells))[1:-1][:500])
        return tally

    @property
    def rows(self) -> int:
        return self.counts.total()

    @property
    def faulty(self) -> int:
        return self.rows - sum(self.counts[code] for code in _HARMLESS)

    def extend(self, later: "Tally") -> None:
        for code, (row, values) in later.examples.items():
            self.examples.setdefault(code, (self.rows + row, values))
        self.counts.update(later.counts)

    def explain(self, code: int) -> str:
        row, values = self.examples[code]
        return (
            f"The leading reason is '{REASONS[code]}' ({self.counts[code]:,} rows), as in row {row:,}: {values}. "
            f"{_ADVICE.get(code, '')}"
        ).strip()

    def refuse_if_mostly_faulty(self, source: str, rules: Rules) -> None:
        if self.faulty > rules.max_rejected_share * self.rows:
            leading = max(sorted(self.counts.keys() - set(_HARMLESS)), key=self.counts.__getitem__)
            raise InputError(
                f"{source}: {self.faulty:,} of {self.rows:,} rows are rejected. {self.explain(leading)} "
                "To go on with the remaining rows, add --set clean.max_rejected_share=1."
            )
