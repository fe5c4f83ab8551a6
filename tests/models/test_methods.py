"""How each method wires its parts, against the same thing spelt out or built from lightly."""

import copy
from itertools import permutations

import pytest
import torch
import torch.nn.functional as F
from torchvision.transforms.v2.functional import rotate

from tests.training.small import BATCH, small_method, small_views
from tradeoff.evaluation.classes import Classes
from tradeoff.evaluation.finetune import FineTune
from tradeoff.models.methods.moco import info_nce

VIEWS = small_views(2)


def lightly_loss(name, method):
    losses = pytest.importorskip("lightly.loss")
    head = getattr(method, "projector", None) or method.expander
    z1, z2 = (head(method.backbone(view)) for view in VIEWS)
    if name == "simclr":
        return losses.NTXentLoss(0.5)(z1, z2)
    if name == "barlow_twins":
        return losses.BarlowTwinsLoss(0.005)(z1, z2)
    if name == "vicreg":
        return losses.VICRegLoss()(z1, z2)
    cosine, p1, p2 = losses.NegativeCosineSimilarity(), method.predictor(z1), method.predictor(z2)
    if name == "byol":
        return 4 + 2 * (cosine(p1, method.target(VIEWS[1])) + cosine(p2, method.target(VIEWS[0])))
    return (cosine(p1, z2.detach()) + cosine(p2, z1.detach())) / 2


@pytest.mark.parametrize("name", ["simsiam", "simclr", "byol", "barlow_twins", "vicreg"])
def test_loss_and_gradient_match_lightly(name):
    method = small_method(name)
    ours, theirs = method.loss(VIEWS).loss, lightly_loss(name, method)
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-4)
    mine, other = (torch.autograd.grad(x, method.backbone[0].weight)[0] for x in (ours, theirs))
    assert (mine - other).norm() < 1e-3 * other.norm()


@pytest.mark.parametrize("weight", [0, 0.1])
def test_fine_tuning_is_cross_entropy_plus_the_weighted_loss_of_lightly(weight):
    method, labels = small_method("simclr"), torch.arange(2 * BATCH) % 3
    model, positions = (
        FineTune(method, labels, 3, Classes.loss, weight),
        torch.arange(BATCH).flip(0) + 1,
    )
    ours = model(VIEWS[: model.num_views], positions).loss
    log_p = model.classifier(method.backbone(VIEWS[0])).log_softmax(1)
    theirs = -log_p[range(BATCH), positions % 3].mean() + weight * lightly_loss("simclr", method)
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-5)
    mine, other = (torch.autograd.grad(x, method.backbone[0].weight)[0] for x in (ours, theirs))
    assert (mine - other).norm() < 1e-4 * other.norm()


@pytest.mark.parametrize(("reduction", "share"), [("sum", 1), ("mean", 0.5)])
def test_the_authors_moco_has_no_head_and_queues_both_views(reduction, share):
    method = small_method("moco_v2", head="none", bn_groups=1, symmetric=True, reduction=reduction)
    a, b = (F.normalize(method.backbone(view)) for view in VIEWS)
    both = info_nce(a, b, method.queue.keys, 0.1) + info_nce(b, a, method.queue.keys, 0.1)
    output = method.loss(VIEWS)
    assert output.loss.item() == pytest.approx(share * both.item(), rel=1e-5)
    torch.testing.assert_close(output.keys, torch.cat([a, b]))


@pytest.mark.parametrize("count", [BATCH, 15])
def test_a_key_shares_its_statistics_with_other_images_than_its_query(count):
    method, view = small_method("moco_v2", bn_groups=4), VIEWS[0][:count]
    changed = view.clone()
    changed[0] += 1

    def moved(encode):
        return (encode(changed) - encode(view)).abs().amax(1).gt(1e-6).nonzero().flatten().tolist()

    assert moved(method.backbone) == [0, 1, 2, 3]
    assert moved(lambda x: method.settings.encode_keys(method, x)) == [0, 4, 8, 12]


@pytest.mark.parametrize(
    ("name", "slow", "progress", "ema"),
    [
        ("moco_v2", "key_encoder", 0.5, 0.9),
        ("byol", "target", 0, 0.9),
        ("byol", "target", 0.5, 0.95),
    ],
)
def test_the_momentum_encoder_follows(name, slow, progress, ema):
    method = small_method(name, ema=0.9)
    before = copy.deepcopy(getattr(method, slow))
    with torch.no_grad():
        keys = method.loss(VIEWS).keys
        for weight in method.parameters():
            weight += weight.requires_grad
        method.after_step(keys, torch.tensor(progress))
    for new, old in zip(getattr(method, slow).parameters(), before.parameters(), strict=True):
        torch.testing.assert_close(new, old + (1 - ema))


def test_rotation_names_each_quarter_turn():
    method = small_method("rotation").eval()
    terms = [
        -method.classifier(method.backbone(rotate(VIEWS[0], 90 * turn))).log_softmax(1)[:, turn]
        for turn in range(4)
    ]
    assert method.loss(VIEWS[:1]).loss.item() == pytest.approx(torch.cat(terms).mean().item(), 1e-5)


@pytest.mark.parametrize("name", ["simclr", "barlow_twins", "vicreg"])
def test_more_views_change_the_loss_and_their_order_does_not(name):
    method, views = small_method(name, views=3), small_views(3)
    assert method.loss(views).loss.item() == pytest.approx(method.loss(views[::-1]).loss.item())
    assert method.loss(views).loss.item() != pytest.approx(method.loss(views[:2]).loss.item())


def test_simsiam_predicts_the_mean_of_the_other_views():
    method, views = small_method("simsiam", views=3), small_views(3)
    z = [method.projector(method.backbone(view)) for view in views]
    cosines = [F.cosine_similarity(method.predictor(own), sum(z) - own) for own in z]
    assert method.loss(views).loss.item() == pytest.approx(-torch.cat(cosines).mean().item(), 1e-4)


def test_the_decoupled_loss_leaves_an_images_own_views_out_of_the_denominator():
    method, views = small_method("simclr", views=4, decoupled=True, head="none"), small_views(4)
    z = [F.normalize(method.projector(method.backbone(view))) for view in views]
    terms = []
    for image in range(BATCH):
        negatives = torch.cat([torch.cat([each[:image], each[image + 1 :]]) for each in z])
        for a, b in permutations(z, 2):
            terms.append((negatives @ a[image] / 0.5).exp().sum().log() - a[image] @ b[image] / 0.5)
    ours, theirs = method.loss(views).loss, torch.stack(terms).mean()
    assert ours.item() == pytest.approx(theirs.item(), 1e-5)
    mine, other = (torch.autograd.grad(x, method.backbone[0].weight)[0] for x in (ours, theirs))
    assert (mine - other).norm() < 1e-3 * other.norm()


def test_dino_with_small_crops_matches_lightly():
    from lightly.loss import DINOLoss

    method = small_method("dino")
    views = [*VIEWS, *(view[:, :, :5, :5] for view in small_views(3))]
    method.centre.normal_(std=0.05)
    theirs = DINOLoss(32, 0.04, 0.04, 0, 0.1, 0.9)
    theirs.center.copy_(method.centre.view(1, 1, -1))
    features = torch.cat([method.backbone(torch.cat(group)) for group in (views[:2], views[2:])])
    teacher = method.teacher(torch.cat(VIEWS)).split(BATCH)
    expected, output = theirs(teacher, method.head(features).split(BATCH)), method.loss(views)
    assert output.loss.item() == pytest.approx(expected.item(), rel=1e-4)
    mine, other = (
        torch.autograd.grad(x, method.backbone[0].weight)[0] for x in (output.loss, expected)
    )
    assert (mine - other).norm() < 1e-3 * other.norm()
    with torch.no_grad():
        method.after_step(output.keys, torch.tensor(0.0))
    torch.testing.assert_close(method.centre, theirs.center.flatten())


def test_diet_makes_each_image_a_class_with_smoothed_labels():
    method, positions = small_method("diet"), torch.arange(BATCH) * 3
    torch.nn.init.normal_(method.classifier.weight)
    targets = 0.7 * torch.eye(64)[positions] + 0.3 / 64
    log_p = (method.backbone(VIEWS[0]) @ method.classifier.weight.T).log_softmax(1)
    expected = -(targets * log_p).sum(1).mean()
    assert method(VIEWS[:1], positions).loss.item() == pytest.approx(expected.item(), rel=1e-5)
