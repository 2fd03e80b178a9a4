"""The closing summary of a run, as plain text."""

import textwrap

from tripspan.report import published, tables, verdict
from tripspan.report.text import Metrics, Table, one_line

COLUMNS = 100


def _wrapped(*sentences: str) -> str:
    return "\n".join(textwrap.fill(one_line(text), COLUMNS, break_on_hyphens=False) for text in sentences if text)


def _laid_out(table: Table) -> str:
    # ASCII, so that a pipe in any encoding can take it.
    rows = [[cell.replace("±", "+/-") for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligned = [str.ljust if place in table.words else str.rjust for place in range(len(widths))]
    lines = [
        "  " + "  ".join(align(cell, width) for align, cell, width in zip(aligned, row, widths, strict=True)).rstrip()
        for row in rows
    ]
    return "\n".join([table.title, *lines, _wrapped(table.note.replace("±", "+/-"))])


def summary(metrics: Metrics) -> str:
    level, label, typical = verdict.lead_level(metrics), metrics["data_label"], verdict.typical(metrics)
    blocks = [_wrapped(f"Data: {label}" if label else "", *metrics["notes"], tables.split_sentence(metrics))]
    if paper := published.beside_paper(metrics):
        blocks += [_wrapped(published.caveat(metrics)), *map(_laid_out, paper)]
    own = tables.ranking(metrics, level), tables.drift(metrics, [level])
    blocks += [_laid_out(table) for table in own if table.rows]
    answer = f"{verdict.headline(metrics)}: {verdict.evidence(metrics)}"
    example = typical and f"A typical trip: {typical}."
    blocks.append(_wrapped(answer, verdict.other_levels(metrics), example, tables.distance_sentence(metrics)))
    return "\n\n".join(blocks)
