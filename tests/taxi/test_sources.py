import pytest

from trip_files import write
from tripspan.errors import InputError
from tripspan.taxi.sources import find_files

DATA = ["a.CSV", "b.csv.gz", "year=2024/month=1/part-0.snappy.parquet", "year=2024/month=2/é [1].csv"]
STRAY = ["_SUCCESS", "README.txt", ".a.csv.crc", "~$a.csv", "_temporary/0/part-0.parquet"]


@pytest.fixture
def find(tmp_path):
    folder = tmp_path / "my trips [new]"
    for name in DATA + STRAY:
        write(folder / name, "x")
    return lambda *names: [
        file.address.removeprefix(f"{folder}/") for file in find_files([f"{folder}/{n}" for n in names])
    ]


def test_a_folder_gives_its_data_files_at_any_depth(find):
    assert find("") == find("*") == find("**") == DATA


def test_globs(find):
    assert find("*/month=[1]/*") == find("**/*.parquet") == [DATA[2]]
    assert find("*.txt") == ["README.txt"]


def test_a_file_counts_once_however_it_is_named(find, tmp_path):
    (tmp_path / "my trips [new]" / "z.csv").symlink_to("a.CSV")
    assert find(DATA[3], "z.csv", "year=2024/../a.CSV", "") == DATA


def test_a_uri_is_found(tmp_path):
    file = write(tmp_path / "a b.csv", "x")
    assert find_files([(tmp_path / "a b.csv").as_uri()]) == [file]


def test_what_cannot_be_found_is_named(find, tmp_path):
    write(tmp_path / "notes" / "a.txt", "x")
    write(tmp_path / "delta" / "_delta_log" / "0.json", "x")
    causes = {
        "../no.csv": "no.csv does not exist",
        "*.tsv": "No file matches",
        "../notes": "no data",
        "../delta": "table:NAME",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            find(name)
