"""Downloading one file from any of its URLs, resuming where an earlier attempt stopped."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import override

import gdown
import requests
import urllib3
from tqdm import tqdm

from paretovae.errors import ParetoVAEError
from paretovae.replication.datasets.checksums import compute_checksum

DRIVE_URL = "https://drive.google.com/"
USER_AGENT = "paretovae (research replication)"  # some hosts reject Python's default
TIMEOUT_SECONDS = 20.0
MAX_RETRIES = 2
BACKOFF_SECONDS = 1.5
MAX_RETRY_AFTER_SECONDS = 900
PROGRESS_INTERVAL_SECONDS = 10.0
MAX_CHUNK_BYTES = 2**20
THROTTLED_STATUSES = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
TRANSIENT_STATUSES = (
    *THROTTLED_STATUSES,
    HTTPStatus.INTERNAL_SERVER_ERROR,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.GATEWAY_TIMEOUT,
)
# The errors of `requests` are OSErrors. A full disk also raises OSError.
DOWNLOAD_ERRORS = (
    OSError,
    ValueError,
    urllib3.exceptions.HTTPError,
    gdown.exceptions.DownloadError,
)

type ProgressCallback = Callable[[int, int | None], None]  # bytes so far, and the total if known
log = logging.getLogger(__name__)


class LoggedRetry(urllib3.Retry):
    """Logs the Retry-After delay, and raises if it exceeds MAX_RETRY_AFTER_SECONDS."""

    @override
    def get_retry_after(self, response: urllib3.BaseHTTPResponse) -> float | None:
        if seconds := super().get_retry_after(response):
            message = f"status {response.status}, with a Retry-After of {seconds:.0f} s"
            if seconds > MAX_RETRY_AFTER_SECONDS:
                raise requests.HTTPError(message)
            log.warning("%s: waiting", message)
        return seconds


def fetch_verified_file(
    name: str, urls: Sequence[str], expected_checksum: str, directory: Path
) -> tuple[Path, str]:
    """Return the file in `directory` with `expected_checksum`, and the URL that completed it.

    The partial file of a failed or killed call stays in `directory`, for the next call to resume.
    urllib3 retries a failed request. It cannot retry a streamed body, so this loop does that, for
    as long as the file grows and then `MAX_RETRIES` more times.
    """
    directory.mkdir(parents=True, exist_ok=True)
    remaining_urls, errors = list(urls), {}
    max_size, retry_count = _get_partial_size(directory), 0
    while remaining_urls and retry_count <= MAX_RETRIES:
        for url in list(remaining_urls):
            try:
                return _download_url(name, url, expected_checksum, directory), url
            except DOWNLOAD_ERRORS as error:
                errors[url] = f"{url}: {_format_cause(error)}"
                log.warning("%s: %s", name, errors[url])
                if isinstance(error, requests.RequestException):
                    remaining_urls.remove(url)
        size = _get_partial_size(directory)
        retry_count = 0 if size > max_size else retry_count + 1
        max_size = max(max_size, size)
    message = "\nor from ".join(errors.values())
    if size := _get_partial_size(directory):
        message += f"\nThe {_format_size(size)} received are kept in {directory}, to be resumed."
    raise ParetoVAEError(message)


def _download_url(name: str, url: str, expected_checksum: str, directory: Path) -> Path:
    if url.startswith(DRIVE_URL):
        path = directory / "drive"
        _download_drive_file(url, path, _create_progress_callback(name))
    else:
        path = directory / "file"
        _download_http_file(url, path, _create_progress_callback(name))
    if (actual_checksum := compute_checksum(path, expected_checksum)) != expected_checksum:
        path.unlink()
        raise ValueError(
            f"the response has the checksum {actual_checksum}, expected {expected_checksum}."
            " It is an error page, a truncated file or a different file"
        )
    return path


def _download_http_file(url: str, path: Path, on_progress: ProgressCallback) -> None:
    offset = path.stat().st_size if path.exists() else 0
    if offset:
        with _open_response(url, {"Range": f"bytes={offset}-"}) as response:
            if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return  # the file may be complete; otherwise its checksum discards it
            if response.ok or response.status_code in THROTTLED_STATUSES:
                return _save_body(response, path, offset, on_progress)
    # Any other error may mean no Range support. This response then replaces the partial file.
    with _open_response(url, {}) as response:
        _save_body(response, path, offset, on_progress)


@contextmanager
def _open_response(url: str, headers: dict[str, str]) -> Iterator[requests.Response]:
    retry = LoggedRetry(
        MAX_RETRIES,
        status_forcelist=TRANSIENT_STATUSES,
        backoff_factor=BACKOFF_SECONDS,
        raise_on_status=False,
    )
    headers = {"User-Agent": USER_AGENT, "Accept-Encoding": "identity", **headers}
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
        with session.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            yield response


def _save_body(
    response: requests.Response, path: Path, offset: int, on_progress: ProgressCallback
) -> None:
    response.raise_for_status()
    if response.status_code != HTTPStatus.PARTIAL_CONTENT:
        if offset and response.headers.get("Content-Type", "").startswith("text/html"):
            raise ValueError("the response is an error page")  # keep the partial file
        offset = 0
    length = response.headers.get("Content-Length")
    total = offset + int(length) if length else None
    with path.open("ab" if offset else "wb") as output:
        on_progress(offset, total)
        # Not decoded: some servers declare a .gz file's own compression as its encoding.
        while chunk := response.raw.read1(MAX_CHUNK_BYTES, decode_content=False):
            output.write(chunk)
            output.flush()
            on_progress(output.tell(), total)


def _download_drive_file(url: str, path: Path, on_progress: ProgressCallback) -> None:
    try:
        gdown.download(
            url,
            str(path),
            resume=True,
            quiet=True,
            progress=on_progress,
            use_cookies=False,
            timeout=TIMEOUT_SECONDS,
        )
    except gdown.exceptions.FileURLRetrievalError as error:
        raise ValueError(f"Google Drive denied access (quota exceeded?): {error}") from error
    except (gdown.exceptions.DownloadError, requests.RequestException) as error:
        if "byte range" in str(error):  # gdown keeps its partial file, and would fail on it again
            for partial_file in path.parent.glob(f"{path.name}*"):
                partial_file.unlink()
        raise ValueError(_format_cause(error)) from error


def _create_progress_callback(name: str) -> ProgressCallback:
    """Log lines instead of a bar, since several jobs share the terminal and each has a log."""
    start_time = last_log_time = time.monotonic()
    initial_size = None

    def log_progress(size: int, total: int | None) -> None:
        nonlocal initial_size, last_log_time
        now = time.monotonic()
        size_text = _format_size(size) + (f" of {_format_size(total)}" if total else "")
        if initial_size is None:
            initial_size = size
            log.info("%s: %s", name, size_text)
        elif size > initial_size and now - last_log_time > PROGRESS_INTERVAL_SECONDS:
            last_log_time, speed = now, (size - initial_size) / (now - start_time)
            eta_text = f", {tqdm.format_interval((total - size) / speed)} left" if total else ""
            log.info("%s: %s, %s/s%s", name, size_text, _format_size(speed), eta_text)

    return log_progress


def _get_partial_size(directory: Path) -> int:
    return max((path.stat().st_size for path in directory.iterdir()), default=0)


def _format_size(byte_count: float) -> str:
    return tqdm.format_sizeof(byte_count, "B") if byte_count >= 1000 else f"{byte_count:.0f}B"


def _format_cause(error: BaseException) -> str:
    """Format `error` on one line. For a ConnectionError, format its root cause."""
    if isinstance(error, requests.ConnectionError):
        while cause := error.__cause__ or error.__context__:
            error = cause
    return " ".join(str(error).split())
