"""What a sceptic would try instead of this package, with scikit-learn and timm alone.

Each function is given labelled images or their features, and returns its answers to the test ones.
"""

import time
import warnings

import numpy as np
import timm
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from torch import Tensor

BATCH_SIZE, SIDE = 32, 64


def with_scikit_learn(
    x: np.ndarray, y: np.ndarray, pool: np.ndarray, test: np.ndarray
) -> dict[str, np.ndarray]:
    """Logistic regression on frozen features and, with a pool, the semi-supervised learners."""
    scaled = StandardScaler().fit(np.concatenate([x, pool])).transform
    plain = LogisticRegression(max_iter=300, class_weight="balanced")
    searched = LogisticRegressionCV(Cs=[0.01, 0.1, 1], cv=3, max_iter=300, class_weight="balanced")
    with warnings.catch_warnings(action="ignore"):
        model = searched if np.bincount(y).min() >= 10 else plain
        found = {"logistic regression": model.fit(scaled(x), y).predict(scaled(test))}
        if len(pool) >= len(x):
            every, known = scaled(np.concatenate([x, pool])), np.r_[y, np.full(len(pool), -1)]
            trained = SelfTrainingClassifier(plain).fit(every, known)
            found["self-training"] = trained.predict(scaled(test))
            spread = LabelSpreading("knn", n_neighbors=10, alpha=0.8, max_iter=100)
            found["label spreading"] = spread.fit(normalize(every), known).predict(
                normalize(scaled(test))
            )
    return found


def fine_tuned_resnet(
    images: np.ndarray, y: np.ndarray, test: np.ndarray, seconds: float, mirrors: bool
) -> np.ndarray:
    """Trains all of a public ResNet-18 with AdamW, for so many seconds of CPU time."""
    torch.manual_seed(0)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=int(y.max()) + 1)
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    half = torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported())
    x, labels = torch.from_numpy(images), torch.from_numpy(y)
    chances, started = 1 / labels.bincount()[labels], time.process_time()
    while (progress := (time.process_time() - started) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = 2e-3 * min(10 * progress + 0.05, 1 - progress)
        rows = torch.multinomial(chances, BATCH_SIZE, replacement=True)
        with half:
            logits = model(_augmented(_normalised(x[rows]), mirrors))
        F.cross_entropy(logits.float(), labels[rows], label_smoothing=0.1).backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad(), half:
        logits = torch.cat([model.eval()(_normalised(b)) for b in torch.from_numpy(test).split(64)])
    return logits.argmax(dim=1).numpy()


def _normalised(images: Tensor) -> Tensor:
    x = F.interpolate(images.permute(0, 3, 1, 2), SIDE, mode="bilinear", antialias=True)
    return (x / 255 - 0.45) / 0.226


def _augmented(x: Tensor, mirrors: bool) -> Tensor:
    top, left = torch.randint(9, (2,)).tolist()
    x = F.pad(x, (4, 4, 4, 4), mode="reflect")[..., top : top + SIDE, left : left + SIDE]
    return x.flip(3).where(torch.rand(len(x), 1, 1, 1) < 0.5 * mirrors, x)
