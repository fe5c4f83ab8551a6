"""Telling when a sweep looks unfinished because it ran on other data or with other settings."""

import shlex
from collections.abc import Sequence
from contextlib import suppress

from tradeoff.engine.survey import Survey
from tradeoff.errors import InputError, StoreError
from tradeoff.report.content import listed

VERSIONS_TRIED = 3


def ran_otherwise(survey: Survey) -> str | None:
    """The cause and the remedies, if the results that the user means may be in the store."""
    return changed_data(survey) or forgotten_overrides(survey)


def note_overrides(survey: Survey) -> None:
    """Keeps the `--set` options of a run, so that a later command can say that it lacks them."""
    if (given := survey.sweep.document.overrides) != _last_overrides(survey):
        survey.store.files.write_json(_overrides_file(survey), given)


def set_options(overrides: Sequence[str]) -> list[str]:
    return [word for override in overrides for word in ("--set", override)]


def _overrides_file(survey: Survey) -> str:
    return f"overrides/{survey.sweep.document.digest}.json"


def _last_overrides(survey: Survey) -> list[str]:
    files, name = survey.store.files, _overrides_file(survey)
    return files.read_json(name) if files.size(name) else []


def forgotten_overrides(survey: Survey) -> str | None:
    """The cause and the remedy, if the last run had `--set` options that this sweep lacks."""
    last = [] if survey.finished else _last_overrides(survey)
    if set(last) <= set(survey.sweep.document.overrides):
        return None
    return (
        f"This sweep last ran with `{shlex.join(set_options(last))}`. To read that run, give the "
        "same here, or in Python to `load_sweep`. To do the rest, use `tradeoff run`."
    )


def changed_data(survey: Survey) -> str | None:
    """The cause and the remedies, if earlier versions of its data have more of its results."""
    store = survey.store
    earlier = {
        name: [found for found in store.datasets.versions(name) if found.folder != now.folder]
        for name, now in ({} if survey.finished else survey.pins.datasets).items()
    }
    tries = [{name: found} for name, each in earlier.items() for found in each[:VERSIONS_TRIED]]
    together = {name: each[0] for name, each in earlier.items() if each}
    for versions in [*tries, *[together] * (len(together) > 1)]:
        with suppress(InputError, StoreError):  # They may not suit the sweep at all.
            pins = survey.sweep.pin(store, versions=versions)
            if _num_results(Survey.take(survey.sweep, store, pins)) > _num_results(survey):
                back = listed(
                    shlex.join(["tradeoff", "restore", n, v.version]) for n, v in versions.items()
                )
                return (
                    f"The data of {listed(versions)} has changed since `{survey.sweep.name}` ran, "
                    "so its results are for an earlier version. `tradeoff run` computes results "
                    f"for the current data, and {back} brings the earlier one back."
                )
    return None


def _num_results(survey: Survey) -> int:
    return sum(survey.marker(step) is not None for step, _ in survey.graph.results)
