import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from tests.evaluation.probing import probe
from tradeoff.evaluation.budget import Budget
from tradeoff.evaluation.classes import Classes
from tradeoff.evaluation.features import Features
from tradeoff.evaluation.labels import LabelSplit
from tradeoff.evaluation.probes import paper_sgd
from tradeoff.evaluation.task import Task
from tradeoff.seeding import permutation

PIXELS, LABELS = load_digits(return_X_y=True)
FEATURES = np.maximum(PIXELS / 16 @ np.random.default_rng(0).normal(size=(64, 96)) / 8, 0)
TRAIN, TEST = torch.tensor(FEATURES, dtype=torch.float32).split([794, 1003])
SPLIT = LabelSplit.of(LABELS[:794], None, 0, 0)


def predict(evaluation, budget, train=TRAIN, test=TEST, split=SPLIT):
    fitted = probe(evaluation, Features.of_output(train), Features.of_output(test), split, budget)
    return fitted.answers.predicted, fitted.model.columns


@pytest.mark.parametrize(("fraction", "copies"), [(0.02, 1), (0.1, 1), (1.0, 1), (0.1, 6)])
def test_the_linear_probe_is_scikit_learns(fraction, copies):
    """With six copies of each feature, they are more than the labels."""
    rows = SPLIT.draw(Budget(fraction), 0)
    ours, details = predict(
        "linear", Budget(fraction), TRAIN.repeat(1, copies), TEST.repeat(1, copies)
    )
    scale = StandardScaler().fit(FEATURES[:794]).transform
    model = LogisticRegression(C=copies * details["probe_c"], tol=1e-8, max_iter=5000)
    theirs = model.fit(scale(FEATURES[rows]), LABELS[rows]).predict(scale(FEATURES[794:]))
    assert details["converged"] and (ours != theirs).mean() <= 0.003


def test_the_linear_probe_ignores_feature_scale_and_dead_features():
    scales = 10 ** torch.linspace(-6, 6, 96)
    changed = [torch.cat([x * scales, torch.full((len(x), 2), 0.1)], 1) for x in (TRAIN, TEST)]
    plain, scaled = (predict("linear", Budget(0.2), *pair) for pair in ((TRAIN, TEST), changed))
    assert (plain[0] != scaled[0]).mean() <= 0.002 and plain[1] == scaled[1]


def test_the_penalty_follows_the_labels_unless_they_are_too_few():
    noise = torch.randn(794, 96, generator=torch.Generator().manual_seed(0))
    assert predict("linear", Budget(1.0), noise)[1]["probe_c"] == 1e-3
    assert predict("linear", Budget(1.0))[1]["probe_c"] >= 0.1
    assert predict("linear", Budget(per_class=2), noise)[1]["probe_c"] == 1


@pytest.mark.parametrize("evaluation", ["linear", "tuned"])
@pytest.mark.parametrize(("budget", "copies"), [(Budget(1.0), 1), (Budget(0.1), 6)])
def test_constant_features_give_chance(evaluation, budget, copies):
    constant = (x.repeat(1, copies) * 0 + 3 for x in (TRAIN, TEST))
    predicted, _ = predict(evaluation, budget, *constant)
    assert len(set(predicted)) == 1


@pytest.mark.parametrize(("fraction", "k"), [(0.1, 7), (1.0, 79)])
def test_knn_is_scikit_learns(fraction, k):
    rows = SPLIT.draw(Budget(fraction), 0)
    model = KNeighborsClassifier(k, metric="cosine", weights=lambda d: np.exp((1 - d) / 0.1))
    theirs = model.fit(FEATURES[rows], LABELS[rows]).predict(FEATURES[794:])
    assert (predict("knn", Budget(fraction))[0] != theirs).mean() <= 0.001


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
    weight, bias = paper_sgd(x.float(), y, 10, 0)
    ours = TEST / 4 @ weight + bias
    torch.testing.assert_close(ours, layer(TEST.double() / 4).float(), atol=0.02, rtol=0.01)


def test_every_test_image_is_scored_apart_from_validation():
    split = LabelSplit.of(LABELS[:794], None, 0.1, 0)
    predicted, _ = predict("linear", Budget(0.05), split=split)
    counted, held = np.arange(1003) >= 100, LABELS[split.validation_rows]
    test = Classes(LABELS[794:], np.arange(1003), counted)
    scores = Task("digits", (), Classes.of(LABELS[:794]), test).scores(
        predicted, split.validation_rows
    )
    assert scores == {
        "num_test": 903,
        "num_test_left_out": 100,
        "accuracy": (predicted[100:1003] == LABELS[894:]).mean(),
        "balanced_accuracy": pytest.approx(
            balanced_accuracy_score(LABELS[894:], predicted[100:1003])
        ),
        "val_accuracy": (predicted[1003:] == held).mean(),
        "val_balanced_accuracy": pytest.approx(balanced_accuracy_score(held, predicted[1003:])),
        "metric": "balanced_accuracy",
        "score": scores["balanced_accuracy"],
        "val_score": scores["val_balanced_accuracy"],
    }
