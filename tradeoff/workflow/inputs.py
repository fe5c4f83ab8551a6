"""Getting a contrastive sweep's data sets and outside encoders into the store."""

from data_prep.catalog import KNOWN
from tradeoff.errors import InputError
from tradeoff.observer import Observer
from tradeoff.store.store import Store
from tradeoff.sweep.base import Pins
from tradeoff.sweep.contrastive.expand import Study
from tradeoff.sweep.contrastive.settings import ContrastiveSweep
from tradeoff.workflow.outside import import_outside
from tradeoff.workflow.prepare import how_to_get, prepare


def gather(sweep: ContrastiveSweep, store: Store, observer: Observer) -> Pins:
    """Prepares what it can, once everything that can be checked without data has been."""
    pins = sweep.pin(store)
    Study(sweep, pins).graph()
    for dataset in pins.datasets.values():
        store.datasets.check(dataset)
    missing = [name for name in sweep.datasets if name not in pins.datasets]
    if manual := [name for name in missing if KNOWN[name].manual]:
        steps = "".join(f"\n  {name}: {how_to_get(name)}" for name in manual)
        raise sweep.document.error((), f"needs data that {store.location} lacks:{steps}")
    for name in sweep.encoders.keys() - pins.weights.keys():
        import_outside(name, sweep, store.create(), observer)
    for name in missing:
        try:
            prepare(name, store, observer)
        except InputError as error:
            raise sweep.document.error((), f"needs `{name}`. {error}") from None
    return sweep.pin(store) if missing or sweep.encoders else pins
