"""Telling when a sweep is unfinished because its data has been prepared again."""

import shlex
from contextlib import suppress

from tradeoff.engine.survey import Survey
from tradeoff.errors import InputError, StoreError
from tradeoff.report.content import listed

VERSIONS_TRIED = 3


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
