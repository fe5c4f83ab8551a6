"""Copying an outside encoder's weights into the store, where every node can read them."""

import json
import shutil
from pathlib import Path

from tradeoff.models.settings import timm_model
from tradeoff.observer import Observer
from tradeoff.store.keys import digest_of
from tradeoff.store.store import Store
from tradeoff.sweep.contrastive.outputs import WEIGHTS
from tradeoff.sweep.contrastive.outside import CARD, Outside, read_card
from tradeoff.sweep.contrastive.settings import ContrastiveSweep
from tradeoff.workflow.prepare import scratch_folder


def import_outside(name: str, sweep: ContrastiveSweep, store: Store, observer: Observer) -> None:
    outside, where = sweep.encoders[name], ("encoders", name)
    with scratch_folder() as scratch:
        folder = Path(scratch)
        try:
            if model := timm_model(outside.source):
                _download(outside, model, folder)
            else:
                _copy(outside.folder(sweep.document), folder)
        except ModuleNotFoundError:
            problem = 'needs timm. Install it with `pip install ".[timm]"` in the checkout'
            raise sweep.document.error(where, problem) from None
        except AssertionError as error:  # How timm's models of fixed size refuse another.
            raise sweep.document.error(where, f"{error} Remove `image_size`") from None
        except (OSError, RuntimeError, ValueError) as error:
            raise sweep.document.error(
                where,
                f"cannot load {outside.source}: {error}. Give `timm/NAME`, or a folder that "
                "`tradeoff export` wrote",
            ) from None
        card = read_card(folder)
        (folder / CARD).write_text(json.dumps(card))
        store.outside.publish(
            outside.shelf_name, digest_of(card), [folder / WEIGHTS, folder / CARD]
        )
    observer.say(f"Copied the weights of {outside.source} into the store.")


def _download(outside: Outside, name: str, folder: Path) -> None:
    import timm

    from tradeoff.models.backbones import count_features
    from tradeoff.models.encoder import save_weights

    model = timm.create_model(name, pretrained=True, num_classes=0)
    expects = timm.data.resolve_model_data_config(model)
    size = expects["input_size"][-1]
    card = {
        "backbone": outside.source,
        "image_size": size,
        "mean": list(expects["mean"]),
        "std": list(expects["std"]),
        "num_features": count_features(model, outside.image_size or size),
    }
    save_weights(model, folder / WEIGHTS)
    (folder / CARD).write_text(json.dumps(card))


def _copy(exported: Path, folder: Path) -> None:
    from safetensors import SafetensorError

    from tradeoff.models.encoder import load_backbone

    for name in (WEIGHTS, CARD):
        shutil.copyfile(exported / name, folder / name)
    try:
        load_backbone(read_card(folder), folder / WEIGHTS)  # Better to fail before Ray starts.
    except SafetensorError as error:
        raise ValueError(f"{WEIGHTS} is damaged ({error})") from None
