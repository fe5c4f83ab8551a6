"""Weighted nearest neighbours by cosine similarity."""

import torch
import torch.nn.functional as F
from torch import Tensor

MAX_NEIGHBOURS, TEMPERATURE = 200, 0.1
CHUNK_ELEMENTS = {"cpu": 2**23, "cuda": 2**27}


def num_neighbours(num_labels: int, num_classes: int) -> int:
    """No more than an average class has, or most of the votes would have to be wrong."""
    return max(1, min(MAX_NEIGHBOURS, num_labels // num_classes))


def knn_votes(x: Tensor, y: Tensor, queries: Tensor, num_classes: int) -> Tensor:
    """[queries, classes]"""
    bank, k = F.normalize(x, dim=1), num_neighbours(len(x), num_classes)
    votes = []
    for chunk in F.normalize(queries, dim=1).split(max(1, CHUNK_ELEMENTS[x.device.type] // len(x))):
        similarity, nearest = (chunk @ bank.T).topk(k, dim=1, sorted=False)
        empty = chunk.new_zeros(len(chunk), num_classes)
        votes.append(empty.scatter_add_(1, y[nearest], (similarity / TEMPERATURE).exp()))
    return torch.cat(votes)
