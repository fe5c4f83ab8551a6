"""Finding and freeing what a store holds besides its data sets and its finished results."""

from collections.abc import Mapping

from tradeoff.store.experiments import EXPERIMENTS
from tradeoff.store.leases import living_runs
from tradeoff.store.markers import DISPOSABLE, FEATURE_INDEX, STEPS
from tradeoff.store.store import Store

Sizes = dict[str, int]
"""Bytes, by a file's path in the store."""


def find_spare(store: Store) -> dict[str, Sizes]:
    """By what they are. While a run is alive, all that it could be using stays."""

    def below(folder: str) -> Sizes:
        found = store.files.sizes(folder, recursive=True)
        return {f"{folder}/{path}": size for path, size in found.items()}

    def keeping(files: Sizes, names: set[str]) -> Sizes:
        return {path: size for path, size in files.items() if path.split("/")[1] not in names}

    saved, steps, experiments = below("checkpoints"), below(STEPS), below(EXPERIMENTS)
    features, spare = below(DISPOSABLE), {"an earlier version's index of probes": below("probes")}
    if living_runs(store.files):  # After the listings, so that a run that starts now is safe too.
        return spare
    features |= below(FEATURE_INDEX)
    keys = {path.split("/")[1] for path in saved}
    finished = {key for key, attempts in store.markers.of_all(keys).items() if attempts.whole}
    runs = sorted({path.split("/")[1] for path in experiments})
    newest = set({run.rsplit("-", 3)[0]: run for run in runs}.values())
    return spare | {
        "features, which are made again when needed": features,
        "checkpoints of finished steps": keeping(saved, keys - finished),
        "files of steps that never finished": keeping(steps, set(store.markers.keys())),
        "Tune's records of all but each sweep's last run": keeping(experiments, newest),
    }


def free(store: Store, spare: Mapping[str, Sizes]) -> None:
    paths = [path.split("/") for files in spare.values() for path in files]
    for parts in {tuple(path[: 3 if path[0] == STEPS else 2]) for path in paths}:
        if parts[0] == DISPOSABLE:
            store.files.delete_folder(f"markers/{parts[1]}")
        store.files.delete_folder("/".join(parts))
