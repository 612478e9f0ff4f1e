import gzip
import hashlib
import logging
import random
import re
import subprocess
import sys
import time
from contextlib import suppress

import gdown
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from server import CONTENT, run_server

from paretovae._support.files import read_json, write_json
from paretovae.errors import ParetoVAEError
from paretovae.replication.datasets import transfer
from paretovae.replication.datasets.download import download_file, get_expected_checksum

PARTIAL_SIZE = len(CONTENT) // 5  # the bytes sent before a "disconnect"
LARGE_CONTENT = random.Random(0).randbytes(5 * 2**19)  # each fifth is one of gdown's chunks


@pytest.fixture(autouse=True, scope="module")
def disable_backoff():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(transfer, "BACKOFF_SECONDS", 0)
        patch.setenv("PARETOVAE_DATA", "missing directory")
        yield


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("PARETOVAE_DATA", str(tmp_path / "data"))
    (tmp_path / "data/graph").mkdir(parents=True)
    return tmp_path / "data"


@pytest.fixture
def destination(tmp_path, data_directory, monkeypatch):
    monkeypatch.setattr(transfer, "TIMEOUT_SECONDS", 0.5)
    return tmp_path / "out/edges.txt"


def compute_md5(content):
    return f"md5:{hashlib.md5(content).hexdigest()}"


def download_edges(url, destination, *mirrors, content=CONTENT):
    """Run the download step, and return its record, which is kept outside the output directory."""
    record, checksum = destination.parent.with_suffix(".json"), compute_md5(content)
    download_file(destination, record, "graph/edges.txt", [url, *mirrors], checksum, checksum)
    return read_json(record)


def list_partial_files(destination):
    return list(destination.parent.glob(".partial.*/*"))


def is_only_file(destination, content=CONTENT):
    return [(path, path.read_bytes()) for path in destination.parent.iterdir()] == [
        (destination, content)
    ]


@pytest.mark.parametrize(
    "response", ["ok", "block python", 500, "disconnect", "stall", "error page", "wrong content"]
)
def test_download_recovers_from_a_transient_failure(response, destination):
    with run_server(response, "block python") as url:
        record = download_edges(url, destination)
    assert (record["origin"], record["accepted_by"]) == (url, "official")
    assert record["checksum"] == f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"
    assert record["bytes"] == len(CONTENT)
    assert is_only_file(destination)


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (500, "500"),
        ("timeout", "timed out"),
        ("error page", "error page"),
        ("wrong content", "checksum"),
    ],
)
def test_persistent_failure_raises_with_instructions_after_three_attempts(
    response, cause, data_directory, destination
):
    with run_server(response) as url, pytest.raises(ParetoVAEError) as error:
        download_edges(url, destination)
    for fragment in (url, cause, "edges.txt", str(data_directory / "graph"), "skip=graph"):
        assert fragment in str(error.value)
    assert len(url.offsets) == 3
    assert list(destination.parent.iterdir()) == []


@pytest.mark.parametrize("status", [403, 404])
def test_permanent_error_status_is_not_retried(status, data_directory, destination):
    with (
        run_server(status) as url,
        pytest.raises(ParetoVAEError, match=f"(?s){status}.*skip=graph"),
    ):
        download_edges(url, destination)
    assert len(url.offsets) == 1
    assert list(destination.parent.iterdir()) == []


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_honoured(status, destination, monkeypatch):
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    with run_server((status, "7"), "ok") as url:
        download_edges(url, destination)
    assert delays == [7]
    assert is_only_file(destination)


def test_retry_after_above_the_limit_fails_without_a_retry(destination):
    with run_server((429, "7200")) as url, pytest.raises(ParetoVAEError, match="of 7200 s"):
        download_edges(url, destination)
    assert len(url.offsets) == 1


@pytest.mark.parametrize("response", [400, 403, 416, 501])
def test_partial_file_is_discarded_when_the_range_request_fails(response, destination):
    with run_server("disconnect", response, "ok") as url:
        download_edges(url, destination)
    assert url.offsets == [0, PARTIAL_SIZE, 0]
    assert is_only_file(destination)


def test_drive_partial_file_is_discarded_when_it_cannot_be_resumed(destination, monkeypatch):
    monkeypatch.setattr(transfer, "DRIVE_URL", "http://127.0.0.1:")
    with run_server("disconnect", "ignore range", content=LARGE_CONTENT) as url:
        download_edges(url, destination, content=LARGE_CONTENT)
    assert url.offsets[-2:] == [len(LARGE_CONTENT) // 5, 0]
    assert is_only_file(destination, LARGE_CONTENT)


def test_repeated_disconnects_transfer_each_byte_once(destination):
    with run_server("disconnect", content=LARGE_CONTENT) as url:
        download_edges(url, destination, content=LARGE_CONTENT)
    assert url.offsets == list(range(0, len(LARGE_CONTENT), len(LARGE_CONTENT) // 5))
    assert is_only_file(destination, LARGE_CONTENT)


@pytest.mark.parametrize("response", [503, "error page"])
def test_download_resumes_after_a_failed_run(response, destination):
    with (
        run_server("disconnect", response) as url,
        pytest.raises(ParetoVAEError, match=f"{PARTIAL_SIZE}B .* kept"),
    ):
        download_edges(url, destination)
    assert not destination.exists()
    with run_server("ok") as url:
        download_edges(url, destination)
    assert url.offsets == [PARTIAL_SIZE]
    assert is_only_file(destination)


def test_download_resumes_after_a_killed_process(destination):
    program = (
        "import sys; from pathlib import Path;"
        "from paretovae.replication.datasets.download import download_file;"
        "url, checksum, file = sys.argv[1:];"
        "download_file(Path(file), Path(file + '.json'), 'graph/edges.txt', [url], checksum, '')"
    )

    def get_partial_sizes():
        return [path.stat().st_size for path in list_partial_files(destination)]

    with run_server("stall", "ok", content=LARGE_CONTENT) as url:
        command = [sys.executable, "-c", program, url, compute_md5(LARGE_CONTENT), destination]
        with subprocess.Popen(command) as process:
            while process.poll() is None and get_partial_sizes() != [len(LARGE_CONTENT) // 5]:
                time.sleep(0.02)
            process.kill()
        download_edges(url, destination, content=LARGE_CONTENT)
    assert url.offsets == [0, len(LARGE_CONTENT) // 5]
    assert is_only_file(destination, LARGE_CONTENT)


@pytest.mark.parametrize(("suffix", "offsets"), [(b"", []), (b"junk", [0])])
def test_full_length_partial_file_is_verified_by_checksum(suffix, offsets, destination):
    with run_server("disconnect", 503) as url, pytest.raises(ParetoVAEError):
        download_edges(url, destination)
    (partial_file,) = list_partial_files(destination)
    partial_file.write_bytes(CONTENT + suffix)
    with run_server("ok") as url:
        download_edges(url, destination)
    assert url.offsets == [len(CONTENT + suffix), *offsets]
    assert is_only_file(destination)


def test_mirror_resumes_at_the_offset_where_the_first_url_failed(destination):
    with run_server("disconnect") as first, run_server(404) as second, run_server("ok") as third:
        assert download_edges(first, destination, second, third)["origin"] == third
    assert third.offsets == [PARTIAL_SIZE]
    assert is_only_file(destination)


def test_error_lists_each_url_with_its_cause(destination):
    with run_server("ok") as closed_url:
        pass
    with run_server(403) as forbidden_url, pytest.raises(ParetoVAEError) as error:
        download_edges(forbidden_url, destination, closed_url)
    first, second, _ = str(error.value).splitlines()
    assert f"{forbidden_url}: 403" in first
    assert re.fullmatch(rf"or from {closed_url}: \[Errno \d+\] Connection refused", second)


@settings(max_examples=25)
@given(
    st.lists(
        st.sampled_from(["disconnect", "error page", "wrong content", "ignore range", 500, 416]),
        max_size=6,
    )
)
def test_download_recovers_from_any_sequence_of_failures(tmp_path_factory, responses):
    destination = tmp_path_factory.mktemp("out") / "edges.txt"
    with run_server(*responses, 503) as url, suppress(ParetoVAEError):
        download_edges(url, destination)
    assert not destination.exists() or is_only_file(destination)
    with run_server("ok") as url:
        download_edges(url, destination)
    assert is_only_file(destination)


def test_gzip_content_encoding_is_not_decoded(destination):
    compressed = gzip.compress(CONTENT)
    with run_server("gzip header", content=compressed) as url:
        download_edges(url, destination, content=compressed)
    assert is_only_file(destination, compressed)


def test_progress_logs_size_speed_and_remaining_time(destination, monkeypatch, caplog):
    monkeypatch.setattr(transfer, "PROGRESS_INTERVAL_SECONDS", 0)
    with (
        run_server("disconnect", "ok", content=LARGE_CONTENT) as url,
        caplog.at_level(logging.INFO, "paretovae"),
    ):
        download_edges(url, destination, content=LARGE_CONTENT)
    assert caplog.messages[0] == "graph/edges.txt: 0B of 2.62MB"
    assert "graph/edges.txt: 524kB of 2.62MB" in caplog.messages
    assert re.fullmatch(r".*: 2.62MB of 2.62MB, \S+B/s, 00:00 left", caplog.messages[-1])


def test_drive_download_resumes_after_a_failed_run(destination, monkeypatch):
    monkeypatch.setattr(transfer, "DRIVE_URL", "http://127.0.0.1:")
    with (
        run_server("disconnect", 503, content=LARGE_CONTENT) as url,
        pytest.raises(ParetoVAEError, match="kept"),
    ):
        download_edges(url, destination, content=LARGE_CONTENT)
    with run_server("ok", content=LARGE_CONTENT) as url:
        download_edges(url, destination, content=LARGE_CONTENT)
    assert url.offsets[-1] == len(LARGE_CONTENT) // 5
    assert is_only_file(destination, LARGE_CONTENT)


def test_drive_quota_error_is_reported_with_instructions(destination, monkeypatch):
    def raise_quota_error(*_, **__):
        raise gdown.exceptions.FileURLRetrievalError("Too many users have viewed this file")

    monkeypatch.setattr(gdown, "download", raise_quota_error)
    with pytest.raises(ParetoVAEError, match=r"(?s)quota.*skip=graph"):
        download_edges("https://drive.google.com/uc?id=placeholder", destination)


def test_local_file_requires_the_official_or_a_listed_checksum(data_directory, destination):
    local_file = data_directory / "graph/edges.txt"
    with run_server(403) as url:
        local_file.write_bytes(CONTENT)
        assert download_edges(url, destination)["accepted_by"] == "official"

        local_file.write_bytes(b"1 2\n")
        with pytest.raises(ParetoVAEError, match="SHA256SUMS"):
            download_edges(url, destination)

        digest = hashlib.sha256(b"1 2\n").hexdigest().upper()
        (data_directory / "SHA256SUMS").write_text(f"\r\n{digest} *./graph/edges.txt\r\n")
        assert download_edges(url, destination)["accepted_by"] == "listed"
    assert destination.read_bytes() == b"1 2\n"


def test_missing_local_file_without_a_url_raises(destination, tmp_path):
    with pytest.raises(ParetoVAEError, match=r"edges\.txt does not exist.* no url"):
        download_file(destination, tmp_path / "record", "graph/edges.txt", [], "md5:0", "md5:0")


def test_expected_checksum_matches_the_local_copy_and_persists_after_its_removal(
    data_directory, destination, tmp_path
):
    name, official, record = "graph/edges.txt", compute_md5(CONTENT), tmp_path / "record.json"
    assert get_expected_checksum(name, official, record) == official

    digest = hashlib.sha256(b"1 2").hexdigest()
    (data_directory / "SHA256SUMS").write_text(f"{digest}  {name}")
    assert get_expected_checksum(name, official, record) == official  # listed, but absent
    (data_directory / name).write_bytes(b"1 2")
    assert get_expected_checksum(name, official, record) == f"sha256:{digest}"

    download_file(destination, record, name, [], official, f"sha256:{digest}")
    (data_directory / name).unlink()
    assert get_expected_checksum(name, official, record) == f"sha256:{digest}"
    assert get_expected_checksum(name, "md5:0", record) == "md5:0"


def test_record_without_an_expected_checksum_gives_the_official_one(data_directory, tmp_path):
    write_json(record := tmp_path / "record.json", {"official": "md5:0"})
    assert get_expected_checksum("graph/edges.txt", "md5:0", record) == "md5:0"
