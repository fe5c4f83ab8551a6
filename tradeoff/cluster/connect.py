"""Joining a Ray cluster, or starting a Ray that talks to nothing off this machine."""

import logging
import os
import secrets
import shutil
import site
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import ray
from filelock import FileLock
from ray._private import ray_constants, worker
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

from tradeoff.errors import InputError

OFFLINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",  # Ray posts once even when statistics are off.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Loopback, with no look-up of our own address.
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_PROMETHEUS_HOST": "DISABLED",
}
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
            return
        if address == "local":
            stack.enter_context(_offline())
        stack.callback(ray.shutdown)
        if address == "local":
            _start(stack.enter_context(tempfile.TemporaryDirectory(prefix="tradeoff-")), options)
        else:
            _join(address, options)
        yield address != "local"


def _join(address: str, options: dict[str, Any]) -> None:
    if address.startswith(("ray://", "http://", "https://")):
        raise InputError(
            f"The driver must run inside the cluster, so it cannot use {address}. Use "
            "`ray job submit`, or run on the head with --address auto (or unset RAY_ADDRESS)."
        )
    try:
        ray.init(address, **options)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"Cannot join the Ray cluster at `{address}`: {error}") from None


def _start(private_home: str, options: dict[str, Any]) -> None:
    """Ray asks the clouds' metadata services who it is, unless its home has a bootstrap file.

    So its daemons get a private home with one. The trials keep the real home and its credentials.
    """
    home = Path.home()
    _ensure_token(home / TOKEN)
    if (home / TOKEN).exists():
        Path(private_home, TOKEN).parent.mkdir(mode=0o700)
        shutil.copy(home / TOKEN, Path(private_home, TOKEN))
    Path(private_home, "ray_bootstrap_config.yaml").write_text("{}")
    daemons = {
        "HOME": private_home,
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_prestart_worker_first_driver": "0",  # They would have the wrong home, and go unused.
    }
    with environment(daemons):
        ray.init(
            "local",
            include_dashboard=False,
            object_store_memory=OBJECT_STORE_BYTES,
            runtime_env={"env_vars": {"HOME": str(home)}},
            **options,
        )


def _ensure_token(path: Path) -> None:
    """Ray would make one too, but with a log line, and two first runs would each make their own."""
    if not {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(path.with_name("tradeoff.lock")):
            if not path.exists():
                path.touch(mode=0o600)
                path.write_text(secrets.token_hex(32))
    ensure_token_if_auth_enabled()


@contextmanager
def _offline() -> Iterator[None]:
    """Ray read one of the switches when it was imported, so that one is also set directly."""
    with _switched_off(ray_constants, "ENABLE_RAY_CLUSTER"), environment(OFFLINE):
        yield


@contextmanager
def _switched_off(module: ModuleType, name: str) -> Iterator[None]:
    before = getattr(module, name, None)
    setattr(module, name, False)
    try:
        yield
    finally:
        setattr(module, name, before)


@contextmanager
def _quiet() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("ray", "ray.tune", "ray.air", "ray.train")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        # Despite `log_to_driver`, Ray would print a paragraph for each node that it loses.
        with warnings.catch_warnings(), _switched_off(worker, "_worker_logs_enabled"):
            warnings.filterwarnings("ignore", module=r"ray\b")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
