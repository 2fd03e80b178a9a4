import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trip_files import ZONE_HEADER, read, write, zone_rows
from tripspan.errors import InputError
from tripspan.taxi import delimited, pieces

ROWS = zone_rows(5)
CLEAN = "".join(f"{line}\n" for line in [ZONE_HEADER, *ROWS])


def each_line(change):
    return "".join(f"{change(line)}\n" for line in CLEAN.splitlines())


SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "quoted and spaced": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "title": "Trips, May 2024\n,,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("n1\n", "n1\n\n  \n,,,,,\n , ,,,,\n,,\n"),
    "index column": each_line(lambda line: ("," if line == ZONE_HEADER else "7,") + line),
    "words": CLEAN.replace(ZONE_HEADER, ZONE_HEADER.upper().replace("_", " ")),
    "unnamed empty fields": each_line(lambda line: line + ",," * (line != ZONE_HEADER)),
    "one trailing separator": CLEAN.replace("n2", "n2,"),
    "header with a trailing separator": CLEAN.replace("note", "note,"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_saved_copy_gives_the_same_trips(tmp_path, how):
    (tmp_path / "copy.csv").write_bytes(SAVED[how].encode())
    _, trips, reasons = read(tmp_path / "copy.csv")
    assert reasons == [None] * 5
    assert trips == read(write(tmp_path / "clean.csv", ZONE_HEADER, *ROWS))[1]


def test_cells_stay_as_typed(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes(b"id,pickup_time,pickup_zone,dropoff_zone,note\n007,2024-05-01 8:00, 04,7.0,Jos\xe9\nNA,,,,\n")
    raw, trips, reasons = read(path, finished=False)
    assert [list(row.values()) for row in raw.to_pylist()] == [
        ["007", "2024-05-01 8:00", " 04", "7.0", "Jos\\xe9"],
        ["NA", None, None, None, None],
    ]
    assert (trips["pickup_zone"][0].as_py(), trips["dropoff_zone"][0].as_py()) == (4, 7)
    assert reasons == [None, "unreadable time"]


def test_malformed_rows_stay_in_place_and_lose_nothing(tmp_path):
    shifted, short, open_quote = ROWS[1].replace(",2.25", ",9,2.25"), ROWS[2][:-3], ROWS[3].replace("n3", '"n3')
    raw, _, reasons = read(write(tmp_path / "a.csv", ZONE_HEADER, ROWS[0], shifted, short, open_quote, *ROWS[4:] * 3))
    assert reasons == [None, *["malformed row"] * 3, None, None, None]
    assert raw["note"].to_pylist()[:5] == ["n0", "3,n1", None, '"n3', "n4"]


def test_two_stray_quotes_swallow_no_rows(tmp_path):
    rows = [row.replace(",n", ',"n') if at in (1, 3) else row for at, row in enumerate(ROWS)]
    assert read(write(tmp_path / "a.csv", ZONE_HEADER, *rows))[2] == [None, "malformed row"] * 2 + [None]


def test_empty_fields_at_the_end_do_not_hide_a_shift(tmp_path):
    blank_notes = [row[:-2] for row in ROWS]
    longer = blank_notes[0].replace(",1.25", ",9,1.25")
    assert read(write(tmp_path / "a.csv", ZONE_HEADER, *blank_notes, longer))[2][-1] == "malformed row"
    shorter = ROWS[0].replace(",1.25", "").replace("n0", "5")
    rows = (row + "," for row in [*ROWS, shorter])
    assert read(write(tmp_path / "b.csv", ZONE_HEADER, *rows))[2] == [None] * 5 + ["malformed row"]


@given(
    notes=st.lists(st.text('ab ,"\n\ré', max_size=6), min_size=1, max_size=12),
    block=st.integers(20, 300),
    piece=st.integers(30, 500),
    zipped=st.booleans(),
)
def test_blocks_and_pieces_never_cut_a_row(tmp_path_factory, notes, block, piece, zipped):
    text = io.StringIO()
    rows = ([*row.split(",")[:-1], note] for row, note in zip(zone_rows(len(notes)), notes, strict=True))
    csv.writer(text).writerows([ZONE_HEADER.split(","), *rows])
    path = tmp_path_factory.mktemp("cut") / "a.csv"
    path.write_bytes((gzip.compress if zipped else bytes)(text.getvalue().encode()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", block)
        patch.setattr(pieces, "PIECE_BYTES", piece)
        raw, _, reasons = read(path)
    assert raw["note"].to_pylist() == [note or None for note in notes]
    assert reasons == [None] * len(notes)


@pytest.mark.parametrize("before", [0, 6000])
def test_an_endless_line_is_refused(tmp_path, before):
    with pytest.raises(InputError, match="line of over 100,000 bytes"):
        read(write(tmp_path / "a.csv", ZONE_HEADER, *zone_rows(before), "x" * 100_001))


def test_too_many_columns_are_refused(tmp_path):
    with pytest.raises(InputError, match="1,006 columns; the limit is 1,000"):
        read(write(tmp_path / "a.csv", ZONE_HEADER + ",x" * 1000))


def test_short_rows_under_a_wide_header_cannot_fill_memory(tmp_path):
    with pytest.raises(InputError, match="far fewer fields"):
        read(write(tmp_path / "a.csv", ZONE_HEADER + ",x" * 990, *["x"] * 100_000))
