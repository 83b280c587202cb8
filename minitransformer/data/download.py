"""Finding a data set's file, or downloading it."""

import gzip
import hashlib
import os
import time
import zlib
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

import platformdirs

from minitransformer.console.streams import Say
from minitransformer.errors import UserError
from minitransformer.files.locks import locked
from minitransformer.files.storage import flush, rename

RETRIES = 3
CHUNK_BYTES = 1 << 18
SECONDS_BETWEEN_LINES = 10


class Remote(NamedTuple):
    url: str
    checksum: str  # "sha256:..." or "md5:..."


def data_folders(data_dir: Path | None, inside: Path = Path()) -> list[Path]:
    """Where to look, in order. The last is the one to write to: the first in which `inside` can be written."""
    folders = []
    for folder in [Path(x) for x in (data_dir, os.environ.get("MINITRANSFORMER_DATA")) if x]:
        folders.append(folder)
        existing = (folder / x for x in (*reversed(inside.parents), inside) if (folder / x).is_dir())
        # The mode is asked as well, because root may write anywhere.
        if all(os.access(place, os.W_OK) and place.stat().st_mode & 0o222 for place in existing):
            return folders
    return [*folders, Path(platformdirs.user_cache_dir("minitransformer"))]


def fetch(remote: Remote, dataset: str, data_dir: Path | None, say: Say) -> Path:
    """Look in DIR/DATASET and in DIR. A file that is there, or a gzipped copy of it, is checked and never replaced."""
    roots, name = data_folders(data_dir, Path(dataset)), remote.url.rpartition("/")[2]
    for path in (place / x for root in roots for place in (root / dataset, root) for x in (name, f"{name}.gz")):
        if path.is_file():
            if not _has_checksum(path, remote.checksum, unzip=path.name != name):
                raise UserError(f"{path} is damaged or not {dataset}'s (its checksum differs); remove or replace it")
            return path

    folder, instead = roots[-1] / dataset, f"give a --data-dir that holds {dataset}/{name}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(
            folder / ".lock", lambda advice: say(f"Waiting for another process to download to {folder}{advice}")
        ):
            if not (folder / name).is_file():  # another process may have downloaded it while this one waited
                _download(remote, folder / name, instead, say)
    except OSError as error:
        raise UserError(
            f"cannot download {remote.url} to {folder} ({error.strerror or error}); "
            f"check that the folder has room and can be written to, or {instead}"
        ) from error
    return folder / name


def _download(remote: Remote, path: Path, instead: str, say: Say) -> None:
    """The bytes gather in NAME.partial, which outlives a failure or a kill. Only the right checksum earns the name."""
    import requests  # slow to import

    partial = path.with_name(f"{path.name}.partial")
    for retry in range(RETRIES + 1):
        time.sleep(retry)
        say(f"Downloading {path.name} to {path.parent}" + (f" (attempt {retry + 1})" if retry else ""))
        # An error's own text is never shown, because it may hold the proxy's address with its password.
        try:
            _complete(partial, remote.url, say)
        except (requests.exceptions.ProxyError, ValueError, TypeError) as error:  # the last two: a malformed address
            fault = (
                f"the proxy cannot be used ({type(error).__name__}); "
                "check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY (a SOCKS proxy needs: pip install pysocks)"
            )
        except requests.RequestException as error:
            reason = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
            fault = f"the request failed ({reason}); check the network and try again"
        else:
            if _has_checksum(partial, remote.checksum):
                flush(partial)
                rename(partial, path)
                return
            partial.unlink()
            fault = "what arrived has the wrong checksum; try again"
    raise UserError(f"cannot download {remote.url}: {fault}, or {instead}")


def _complete(partial: Path, url: str, say: Say) -> None:
    """Ask the server for the bytes that the file still lacks, and append them."""
    import requests

    done = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"}  # not compressed on the way, so both ends count the same bytes
    if done:
        headers["Range"] = f"bytes={done}-"
    with requests.get(url, headers=headers, stream=True, timeout=60) as response:
        if done and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # there are no more bytes
            return
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:  # the server sends the file from its start
            done = 0
        length = response.headers.get("Content-Length", "")
        of_total = f" of {(done + int(length)) / 1e6:,.0f}" if length.isdecimal() else ""
        said_at = time.monotonic()
        with partial.open("ab" if done else "wb") as file:
            for chunk in response.iter_content(CHUNK_BYTES):
                done += file.write(chunk)
                if time.monotonic() - said_at >= SECONDS_BETWEEN_LINES:
                    said_at = time.monotonic()
                    say(f"{partial.stem}: {done / 1e6:,.0f}{of_total} MB")


def _has_checksum(path: Path, checksum: str, unzip: bool = False) -> bool:
    algorithm, _, digest = checksum.partition(":")
    with suppress(gzip.BadGzipFile, EOFError, zlib.error), gzip.open(path) if unzip else path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest() == digest
    return False
