"""Joining a Ray cluster, or starting a Ray that talks to nothing off this machine."""

import logging
import os
import secrets
import site
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import ray
from filelock import FileLock

from data_prep.temporary import scratch
from tradeoff.cluster.ray_internals import on_loopback, without_node_messages
from tradeoff.errors import ClusterError, InputError

OFFLINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",  # Ray posts once even when statistics are off.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Loopback, with no look-up of our own address.
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_PROMETHEUS_HOST": "DISABLED",
}
MAX_TEMP_PATH = 16  # Of the 107 bytes that a socket may have, we add 27 and Ray 64.
TOKEN = ".ray/auth_token"
OBJECT_STORE_BYTES = 2**27  # Data goes through the store, never through Ray.


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def connected(address: str | None, verbose: bool) -> Iterator[bool]:
    """Yields whether Ray is a cluster that we joined. `ray job submit` sets RAY_ADDRESS."""
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    options = {"log_to_driver": verbose, "logging_level": "INFO" if verbose else "CRITICAL"}
    with ExitStack() as stack:
        if not verbose:
            stack.enter_context(_quiet())
        if ray.is_initialized():
            yield True
        elif address == "local":
            stack.enter_context(environment(OFFLINE))
            stack.enter_context(on_loopback())
            private_home, session = (stack.enter_context(f) for f in (scratch(), _session_folder()))
            stack.callback(ray.shutdown)
            _start(private_home, options | {"_temp_dir": str(session)})
            yield False
        else:
            stack.callback(ray.shutdown)
            _join(address, options)
            yield True


@contextmanager
def _session_folder() -> Iterator[Path]:
    """For Ray's logs and sockets, which it would leave behind. A socket's path must be short."""
    parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    with scratch(Path(parent if len(parent) <= MAX_TEMP_PATH else "/tmp")) as folder:
        yield folder.parent


def _join(address: str, options: dict[str, Any]) -> None:
    if address.startswith(("ray://", "http://", "https://")):
        raise InputError(
            f"The driver must run inside the cluster, so it cannot use {address}. Use "
            "`ray job submit`, or run on the head with --address auto (or unset RAY_ADDRESS)."
        )
    try:
        ray.init(address, **options)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join the Ray cluster at `{address}`: {error}") from None


def _start(private_home: Path, options: dict[str, Any]) -> None:
    """Ray asks the clouds' metadata services who it is, unless its home has a bootstrap file.

    So its daemons get a private home with one. The trials keep the real home and its credentials.
    """
    home, others = Path.home(), set(psutil.Process().children(recursive=True))
    (private_home / "ray_bootstrap_config.yaml").write_text("{}")
    daemons = {
        "HOME": str(private_home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_prestart_worker_first_driver": "0",  # They would have the wrong home, and go unused.
        # At Ray's default of 15, a trial gets under a tenth of a core that another program uses.
        "RAY_worker_niceness": os.environ.get("RAY_worker_niceness", "0"),  # noqa: SIM112
    }
    try:
        with environment(daemons | _token(home / TOKEN)):
            ray.init(
                "local",
                include_dashboard=False,
                object_store_memory=OBJECT_STORE_BYTES,
                runtime_env={"env_vars": {"HOME": str(home)}},
                **options,
            )
    except Exception as error:  # Its time-out is a bare Exception.
        for process in set(psutil.Process().children(recursive=True)) - others:
            with suppress(psutil.Error):
                process.kill()
        raise ClusterError(
            f"Ray did not start: {str(error).rstrip('.')}. If this machine is very busy, run the "
            "same command again when it is less so. --verbose shows Ray's own messages."
        ) from error


def _token(path: Path) -> dict[str, str]:
    """Ray would make one too, but with a log line, and two first runs would each make their own."""
    if {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys():
        return {}
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with FileLock(path.with_name("tradeoff.lock")):
        if not path.exists():
            path.touch(mode=0o600)
            path.write_text(secrets.token_hex(32))
    return {"RAY_AUTH_TOKEN_PATH": str(path)}


@contextmanager
def _quiet() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("ray", "ray.tune", "ray.air", "ray.train")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), without_node_messages():
            warnings.filterwarnings("ignore", module=r"ray\b")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
