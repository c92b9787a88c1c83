"""Starts Ray on loopback, or joins a cluster."""

import contextlib
import ipaddress
import logging
import os
import re
import secrets
import shutil
import socket
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from passsearch.errors import PassSearchError, UsageError
from passsearch.replay.probe import count_gpus

# Ray reads these when it is imported.
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DISABLE_IMPORT_WARNING": "1",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    # Else a call that comes after the shutdown starts a new Ray.
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "64",
}
# Without this, Ray replaces 127.0.0.1 with the host's own address.
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# Ray puts sockets in its folder, and a socket's path holds only 107 bytes.
_MAX_TEMPORARY_PATH = 20
_OBJECT_STORE_BYTES = 256 << 20
_CONNECT_SECONDS = 5.0
_JOIN_SECONDS = 15.0
_RAY_FAILURES = (OSError, ValueError, RuntimeError)
_REMEDY = "Check --address, that the cluster runs, and that this host is one of its nodes."


@contextlib.contextmanager
def ray_session(address: str | None) -> Iterator[Path]:
    """Yields a scratch folder. Without an address, Ray runs here alone and joins nothing."""
    is_local = not address or (address != "auto" and _reach(address).is_loopback)
    os.environ.update({**_QUIET, **_LOOPBACK} if is_local else _QUIET)
    if not address:
        # Newer versions of Ray ask for a token, and would otherwise store one in the home folder.
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    elif os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH"):
        os.environ.setdefault("RAY_AUTH_MODE", "token")
    import ray

    parent = tempfile.gettempdir()
    with contextlib.ExitStack() as stack:
        scratch = tempfile.mkdtemp(prefix="ps", dir=parent if len(parent) <= _MAX_TEMPORARY_PATH else "/tmp")
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        if address:
            _join(address)
        stack.callback(ray.shutdown)
        if not address:
            _start(scratch)
        yield Path(scratch)


def _init(**options: Any) -> None:
    import ray

    ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)


def _start(scratch: str) -> None:
    try:
        _init(
            address="local",
            num_cpus=len(os.sched_getaffinity(0)),
            num_gpus=max(1, count_gpus()),
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            _node_ip_address="127.0.0.1",
            _temp_dir=scratch,
        )
    except _RAY_FAILURES as error:
        raise PassSearchError(f"Ray did not start: {_first_sentence(error)} Run with --debug to see more.") from error


def _reach(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    parts = re.fullmatch(r"\[?([\w.:-]+?)\]?:(\d{1,5})", address, re.ASCII)
    if not parts or not 0 < int(parts[2]) < 1 << 16:
        raise UsageError(f"--address {address!r} is neither HOST:PORT nor `auto`. Give what `ray start --head` prints.")
    try:
        with socket.create_connection((parts[1], int(parts[2])), _CONNECT_SECONDS) as connection:
            return ipaddress.ip_address(connection.getpeername()[0])
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise PassSearchError(f"cannot reach a Ray cluster at {address}: {cause}. {_REMEDY}") from error


def _join(address: str) -> None:
    """Ray retries for many minutes, and cannot be interrupted, so a thread does the waiting."""
    joined: Future[None] = Future()

    def attempt() -> None:
        try:
            _init(address=address)
            joined.set_result(None)
        except Exception as error:
            joined.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    try:
        joined.result(_JOIN_SECONDS)
    except _RAY_FAILURES as error:
        cause = _first_sentence(error) if joined.done() else f"no answer from Ray in {_JOIN_SECONDS:g} s."
        remedy = f"{_REMEDY} Set RAY_AUTH_TOKEN to its token, or RAY_AUTH_MODE=disabled if it has none."
        raise PassSearchError(f"cannot join the Ray cluster at {address}: {cause} {remedy}") from error


def _first_sentence(error: Exception) -> str:
    return (str(error).strip() or repr(error)).splitlines()[0].partition(". ")[0].rstrip(".") + "."
