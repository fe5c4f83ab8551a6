"""Keeping measured rates for `plan`: a run's in the store, and a benchmark's on this machine."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tradeoff.engine.cost import Rate, measured_rates
from tradeoff.engine.survey import Survey
from tradeoff.errors import DamagedError, StoreError
from tradeoff.store.cache import cache_root
from tradeoff.store.files import unique_name
from tradeoff.store.store import Store

RUNS_CONSULTED = 20


def save_rates(store: Store, rates: Mapping[str, Rate]) -> None:
    with suppress(StoreError):  # The results matter more than the next estimate.
        plain = {key: asdict(rate) for key, rate in rates.items()}
        store.files.write_json(f"rates/{unique_name()}.json", plain)


def save_bench_rates(rows: Sequence[Mapping[str, Any]]) -> None:
    if timed := {row["name"].partition("/")[0]: row for row in rows if "flops_per_second" in row}:
        _bench_file().parent.mkdir(parents=True, exist_ok=True)
        _bench_file().write_text(json.dumps(timed))


def known_rates(survey: Survey) -> dict[str, Rate]:
    """The sweep's own finished steps count most, then the store's latest runs, then `bench`."""
    rates, files = _bench_rates(survey), survey.store.files
    for name in files.names("rates")[-RUNS_CONSULTED:]:
        with suppress(DamagedError):
            rates |= {key: Rate(**rate) for key, rate in files.read_json(f"rates/{name}").items()}
    return rates | measured_rates(survey)


def _bench_rates(survey: Survey) -> dict[str, Rate]:
    """Scaled by FLOPs, which holds only for the same backbone. A CPU trial gets one core."""
    timed = json.loads(_bench_file().read_text()) if _bench_file().exists() else {}
    rates = {}
    for step in survey.graph.steps:
        rows = [row for row in timed.values() if row["backbone"] == step.labels.get("backbone")]
        if step.spec.trains and rows:
            row = timed.get(step.labels["method"].partition("(")[0], rows[0])
            on_cpu = row["device"].startswith("CPU")
            unit = (row["threads"] if on_cpu else 1) / row["flops_per_second"]
            source = f"`tradeoff bench` on {row['device']}, scaled by FLOPs"
            rates[step.rate_key] = Rate(0, unit, 1, int(not on_cpu), source, row["compile_seconds"])
    return rates


def _bench_file() -> Path:
    return cache_root() / "bench.json"
