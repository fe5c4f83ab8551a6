"""Other people's weights, from a sweep's name for them to features."""

import argparse
import json
import os
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import timm
import torch
import torchvision
from huggingface_hub import constants
from safetensors.torch import save_file
from torch import nn

import tradeoff
from tests.sweep_files import small_sweep
from tests.training.small import photo_tiles
from tradeoff.engine.survey import Survey
from tradeoff.models.card import WEIGHTS, Card
from tradeoff.models.encoder import Encoder
from tradeoff.models.weights.transformers import backbone_of
from tradeoff.observer import Observer
from tradeoff.workflow.inputs import gather

IMAGES = torch.from_numpy(photo_tiles(64, 2))
RESNET = "timm/resnet18"


@pytest.fixture(scope="module")
def resnet():
    torch.manual_seed(0)
    model = torchvision.models.resnet18()
    model(torch.randn(4, 3, 32, 32))  # So that its statistics are not the initial ones.
    return model.eval()


@pytest.fixture
def load(store, tmp_path):
    def load(given):
        sweep = small_sweep(tmp_path, encoders={"given": given})
        assert Survey.take(sweep, store).graph.outside[0].forward_flops > 0  # As `plan` does.
        [weights] = gather(sweep, store, Observer()).weights.values()
        folder = store.files.path(weights.location["folder"])
        return Encoder.load(Card.from_json(weights.location["card"]), f"{folder}/{WEIGHTS}")

    return load


def under(prefix, model, scale=1):
    return {prefix + name: value * scale for name, value in model.state_dict().items()}


def numbered(model):
    return nn.Sequential(*list(model.children())[:-1])


LAYOUTS = {
    "plain": lambda m: m.state_dict(),
    "moco": lambda m: {
        "epoch": 200,
        "state_dict": under("module.encoder_k.", m, 2) | under("module.encoder_q.", m),
    },
    "solo-learn": lambda m: {
        "state_dict": under("backbone.", m) | under("momentum_backbone.", m, 2),
        "callbacks": defaultdict(list, best=[np.float64(0.5), np.arange(3)]),
    },
    "dino": lambda m: {
        "student": under("module.backbone.", m, 2),
        "teacher": under("backbone.", m),
        "args": argparse.Namespace(arch="resnet18"),
    },
    "lightly": lambda m: {"state_dict": under("backbone.", numbered(m))},
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_checkpoint_gives_the_features_of_its_trained_network(layout, resnet, load, tmp_path):
    zipped = layout != "moco"  # Its published files are older than torch's zip format.
    torch.save(LAYOUTS[layout](resnet), tmp_path / "w.ckpt", _use_new_zipfile_serialization=zipped)
    encoder = load({"source": "w.ckpt", "backbone": RESNET} if layout == "dino" else "w.ckpt")
    x = encoder.preprocess(IMAGES)
    torch.testing.assert_close(encoder(x), numbered(resnet)(x).flatten(1))
    assert encoder.mean == (0.485, 0.456, 0.406)


@pytest.mark.slow
def test_a_checkpoint_is_an_init_whose_key_follows_its_content(resnet, store, tmp_path):
    pretrain = {"init": {"source": "w.pth", "backbone": RESNET}, "backbone": None}

    def key(scale):
        torch.save(under("", resnet, scale), tmp_path / "w.pth")
        sweep = small_sweep(tmp_path, pretrain=pretrain)
        return sweep.expand(gather(sweep, store, Observer())).pretrained[0].step.key

    assert key(1) != key(2) != key(1) == key(1)


def test_loading_runs_nothing_that_the_file_names(resnet, load, tmp_path):
    class Touches:
        def __reduce__(self):
            return os.makedirs, (str(tmp_path / "ran"),)

    torch.save({"model": resnet.state_dict(), "extra": Touches()}, tmp_path / "w.pth")
    with pytest.raises(tradeoff.InputError, match="without running code"):
        load("w.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("saved", "backbone", "message"),
    [
        (lambda m: m.state_dict(), "timm/resnet34", r"lacks layer1\.2\.conv1\.weight"),
        (lambda m: m.state_dict(), "resnet18", r"conv1.weight \(\[64, 3, 7, 7\], not \[64, 3, 3"),
        (lambda m: under("", m) | under("layer5.", m.bn1), RESNET, r"has no layer5\.weight"),
        (lambda m: under("a.", m) | under("b.", m, 2), RESNET, "several networks, under a., b."),
        (lambda m: under("", m, torch.nan), RESNET, "NaN"),
        (lambda m: m.layer1.state_dict(), None, "Name its backbone"),
        (lambda m: m.state_dict(), "timm/resnet81", "timm has no `resnet81`"),
    ],
)
def test_weights_that_do_not_fit_are_named(saved, backbone, message, resnet, load, tmp_path):
    torch.save(saved(resnet), tmp_path / "w.pth")
    with pytest.raises(tradeoff.InputError, match=f"encoders.given: .*{message}"):
        load({"source": "w.pth", "backbone": backbone})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("weight.pth", "there is no folder or file"),
        ("resnet50", r"write `timm/resnet50\.a1_in1k`"),
        ("dinov2_vits14", "write `facebook/dinov2-small`"),
    ],
)
def test_a_name_that_is_no_source_gets_the_one_to_write(source, message, load):
    with pytest.raises(tradeoff.InputError, match=message):
        load(source)


def test_a_snapshot_keeps_its_arguments_and_its_normalisation(load, tmp_path):
    arguments = {"depth": 2, "num_heads": 6, "init_values": 0.5}
    model = timm.create_model("vit_tiny_patch16_224", num_classes=0, **arguments).eval()
    config = {"architecture": "vit_tiny_patch16_224", "model_args": arguments}
    config["pretrained_cfg"] = {"mean": [0.7, 0.6, 0.7], "std": [0.2, 0.2, 0.1]}
    (folder := tmp_path / "labs/tissue").mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")
    encoder = load("labs/tissue")
    torch.testing.assert_close(encoder(x := encoder.preprocess(IMAGES)), model(x))
    assert encoder.mean == (0.7, 0.6, 0.7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("facebook/dinov2-small", "vit_small_patch14_dinov2.lvd142m"),
        ("hf-hub:timm/resnet18.a1_in1k", "resnet18.a1_in1k"),
        ("microsoft/resnet-50", "resnet50.a1_in1k"),
    ],
)
def test_a_hub_model_gives_the_features_of_timms_own_conversion(name, twin, load):
    encoder, size = load(name), {"img_size": 224} if "vit" in twin else {}
    theirs = timm.create_model(twin, pretrained=True, num_classes=0, **size).eval()
    x = encoder.preprocess(IMAGES)
    torch.testing.assert_close(encoder(x), theirs(x), atol=1e-3, rtol=1e-3)
    assert encoder.image_size == 224


def test_openais_clip_gets_its_own_activation_and_other_kinds_are_refused():
    config = {"model_type": "clip", "vision_config": {"patch_size": 16}}
    assert backbone_of(config).name == "timm/vit_base_patch16_clip_quickgelu_224"
    with pytest.raises(ValueError, match="no counterpart"):
        backbone_of({"model_type": "vit", "hidden_size": 384, "num_attention_heads": 12})


@pytest.fixture
def failing_hub(fault, monkeypatch, tmp_path):
    """A Hub on loopback, whose configurations are sound and whose weights have the fault.

    It yields the paths that it is asked for.
    """
    requests = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            if fault == "no answer":
                return
            self.is_config = self.path.endswith("/config.json")
            self.body = b'{"architecture": "resnet18"}' if self.is_config else b"<html>" * 50
            self.send_response(fault if isinstance(fault, int) else 200)
            self.send_header("Content-Length", str(len(self.body)))
            self.send_header("ETag", f'"{len(self.body):040}"')
            self.send_header("X-Repo-Commit", "a" * 40)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"" if fault == "cut" and not self.is_config else self.body)

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield requests
        server.shutdown()


@pytest.mark.parametrize("source", ["some-lab/model", "timm/resnet18.a1_in1k"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (403, "refused it .*hf auth login"),
        (404, "Check the name"),
        ("junk", "damaged.*[Dd]elete"),
        pytest.param("cut", "download failed", marks=pytest.mark.slow),
    ],
)
def test_a_failed_download_says_why(source, message, failing_hub, load):
    with pytest.raises(tradeoff.InputError, match=message):
        load(source)


@pytest.mark.parametrize("source", ["some-lab/model", "timm/resnet18.a1_in1k"])
@pytest.mark.parametrize("fault", ["no answer"])
def test_with_no_internet_it_asks_once_and_names_the_remedy(source, failing_hub, load):
    with pytest.raises(tradeoff.InputError, match=r"cannot reach .* `tradeoff audit`"):
        load(source)
    assert len(failing_hub) == 1
