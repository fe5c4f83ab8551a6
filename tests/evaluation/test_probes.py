import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from tradeoff.evaluation.budget import Budget
from tradeoff.evaluation.labels import LabelSplit
from tradeoff.evaluation.probes import Prober, paper_logits, score
from tradeoff.seeding import permutation

PIXELS, LABELS = load_digits(return_X_y=True)
FEATURES = np.maximum(PIXELS / 16 @ np.random.default_rng(0).normal(size=(64, 96)) / 8, 0)
TRAIN, TEST = torch.tensor(FEATURES, dtype=torch.float32).split([794, 1003])
POOL = LabelSplit.of(LABELS[:794], None, 0, 0)


@pytest.mark.parametrize("fraction", [0.02, 0.1, 1.0])
def test_the_linear_probe_is_scikit_learns(fraction):
    rows = POOL.draw(Budget(fraction), 0)
    ours, details = Prober(TRAIN, TEST, POOL).predict("linear", rows)
    scale = StandardScaler().fit(FEATURES[:794]).transform
    model = LogisticRegression(C=details["probe_c"], tol=1e-8, max_iter=5000)
    theirs = model.fit(scale(FEATURES[rows]), LABELS[rows]).predict(scale(FEATURES[794:]))
    assert details["converged"] and (ours != theirs).mean() <= 0.003


def test_the_linear_probe_ignores_feature_scale_and_dead_features():
    rows = POOL.draw(Budget(0.2), 0)
    scales = 10 ** torch.linspace(-6, 6, 96)
    changed = [torch.cat([x * scales, torch.full((len(x), 2), 0.1)], 1) for x in (TRAIN, TEST)]
    plain, scaled = (
        Prober(*pair, POOL).predict("linear", rows) for pair in ((TRAIN, TEST), changed)
    )
    assert (plain[0] != scaled[0]).mean() <= 0.002 and plain[1] == scaled[1]


def test_the_penalty_follows_the_labels_unless_they_are_too_few():
    noise = Prober(torch.randn(794, 96, generator=torch.Generator().manual_seed(0)), TEST, POOL)
    assert noise.predict("linear", POOL.rows)[1]["probe_c"] == 1e-3
    assert Prober(TRAIN, TEST, POOL).predict("linear", POOL.rows)[1]["probe_c"] >= 0.1
    assert noise.predict("linear", POOL.draw(Budget(per_class=2), 0))[1]["probe_c"] == 1


def test_constant_features_give_chance():
    predicted, _ = Prober(TRAIN * 0 + 3, TEST * 0 + 3, POOL).predict("linear", POOL.rows)
    assert len(set(predicted)) == 1


@pytest.mark.parametrize(("fraction", "k"), [(0.1, 7), (1.0, 79)])
def test_knn_is_scikit_learns(fraction, k):
    rows = POOL.draw(Budget(fraction), 0)
    model = KNeighborsClassifier(k, metric="cosine", weights=lambda d: np.exp((1 - d) / 0.1))
    theirs = model.fit(FEATURES[rows], LABELS[rows]).predict(FEATURES[794:])
    assert (Prober(TRAIN, TEST, POOL).predict("knn", rows)[0] != theirs).mean() <= 0.001


def test_the_papers_probe_is_torchs_sgd():
    x, y, layer = TRAIN[:300].double() / 4, torch.from_numpy(LABELS[:300]), torch.nn.Linear(96, 10)
    for weight in layer.double().parameters():
        torch.nn.init.zeros_(weight)
    sgd = torch.optim.SGD(layer.parameters(), 5.0, 0.9)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(sgd, 200)
    for epoch in range(100):
        for rows in torch.from_numpy(permutation(300, 0, "paper probe", epoch)).split(256):
            sgd.zero_grad()
            torch.nn.functional.cross_entropy(layer(x[rows]), y[rows]).backward()
            sgd.step(), cosine.step()
    ours = paper_logits(x.float(), y, TEST / 4, 10, 0)
    torch.testing.assert_close(ours, layer(TEST.double() / 4).float(), atol=0.02, rtol=0.01)


def test_every_test_image_is_scored_apart_from_validation():
    pool = LabelSplit.of(LABELS[:794], None, 0.1, 0)
    predicted, _ = Prober(TRAIN, TEST, pool).predict("linear", pool.draw(Budget(0.05), 0))
    scores, truth = score(predicted, LABELS[794:], pool), LABELS[794:]
    assert scores == {
        "num_test": 1003,
        "accuracy": (predicted[:1003] == truth).mean(),
        "balanced_accuracy": pytest.approx(balanced_accuracy_score(truth, predicted[:1003])),
        "val_accuracy": (predicted[1003:] == LABELS[pool.validation_rows]).mean(),
    }
