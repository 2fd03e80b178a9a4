import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tripspan.errors import InputError, SettingsError, StorageError
from tripspan.storage import Location
from tripspan.taxi import download
from tripspan.taxi.download import fetch_months, is_month_spec

_sink = pa.BufferOutputStream()
pq.write_table(pa.table({"x": range(100)}), _sink)
MONTH = _sink.getvalue().to_pybytes()

# Status, body and announced length.
WHOLE = (200, MONTH, len(MONTH))
BROKEN = {
    "cut off": (200, MONTH[:-50], len(MONTH)),
    "cut off, of no announced length": (200, MONTH[:-50], None),
    "shorter than announced": (200, MONTH, len(MONTH) + 1),
    "a web page": (200, b"<html>Sign in</html>", 20),
    "busy": (503, b"", 0),
}


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        status, body, length = self.server.answers.pop(0) if self.server.answers else WHOLE
        self.send_response(status)
        if length is not None:
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "RETRY_WAITS_S", (0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.asked, server.answers = [], []
        url = f"http://127.0.0.1:{server.server_port}/data/"
        server.fetch = lambda spec, cache=tmp_path: fetch_months(spec, Location.of(cache), url, progress=False)
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_months_are_downloaded_once_and_quietly(mirror, capsys):
    names = [f"green_tripdata_{month}.parquet" for month in ("2023-12", "2024-01", "2024-02")]
    files = mirror.fetch("green:2023-12..2024-02")
    assert [(file.name, file.read()) for file in files] == [(name, MONTH) for name in names]
    assert mirror.fetch("Green:2024-01") == files[1:2]
    assert mirror.asked == [f"/data/{name}" for name in names]
    assert capsys.readouterr() == ("", "")


def test_a_damaged_file_in_the_cache_is_replaced(mirror, tmp_path):
    (tmp_path / "yellow_tripdata_2016-08.parquet").write_bytes(MONTH[:-1])
    assert mirror.fetch("yellow:2016-08")[0].read() == MONTH


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_download_is_retried_a_few_times_and_never_kept(mirror, tmp_path, fault):
    mirror.answers = [BROKEN[fault]] * 4
    with pytest.raises(InputError, match=r"Could not download yellow:2016-08 .* in 3 attempts"):
        mirror.fetch("yellow:2016-08")
    assert (len(mirror.asked), os.listdir(tmp_path)) == (3, [])
    assert mirror.fetch("yellow:2016-08")[0].read() == MONTH


@pytest.mark.parametrize("status", [403, 404])
def test_an_unpublished_month_is_not_retried(mirror, status):
    mirror.answers = [(status, b"", 0)]
    with pytest.raises(InputError, match="fhvhv:2012-01 is not published"):
        mirror.fetch("fhvhv:2012-01")
    assert len(mirror.asked) == 1


def test_an_oversized_download_is_refused(mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="over 100 bytes"):
        mirror.fetch("yellow:2016-08")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    "spec", ["yellow:2016-13", "yellow:2016", "green:2024-06..2024-01", "fhv:2008-12", "fhv:2099-01"]
)
def test_impossible_months_are_refused_before_any_request(mirror, spec):
    assert is_month_spec(spec)
    with pytest.raises(InputError, match=spec):
        mirror.fetch(spec)
    assert mirror.asked == []


def test_other_inputs_are_not_months():
    assert not any(map(is_month_spec, ["yellow", "yellow_2016-08.csv", "table:yellow", "s3://bucket/yellow:2016-08"]))


def test_an_unusable_cache_or_mirror_is_named(mirror, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="download cache"):
        mirror.fetch("yellow:2016-08", tmp_path / "file")
    with pytest.raises(SettingsError, match="mirror"):
        fetch_months("yellow:2016-08", Location.of(tmp_path), "nowhere")
