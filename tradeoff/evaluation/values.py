"""What the kinds of label share whose labels are values, and are fitted by regression."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from tradeoff.evaluation.task import Answers, Truth


@dataclass(frozen=True)
class Values(Truth):
    """Labels and answers are [images, names]. A label that is not known is NaN."""

    @property
    def present(self) -> np.ndarray:
        return np.arange(self.labels.shape[1])

    def sharpening(self, outputs: np.ndarray, offset: np.ndarray, rows: np.ndarray) -> float:
        return self.unit

    @abstractmethod
    def calibration(self, estimates: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
        """The factor and the shift that turn a regression's estimates of one target into outputs.

        It is given the estimates for images that were held out of the fit, and their targets.
        """

    @abstractmethod
    def outputs_for(self, means: np.ndarray) -> np.ndarray:
        """The outputs of a model that expects these targets on average."""

    def by_group(self, influences: np.ndarray) -> np.ndarray:
        """Sums the influences of the images that count over each group."""
        groups = np.unique(self.groups[self.counted], return_inverse=True)[1]
        return np.bincount(groups, influences[self.counted])


def without_confidence(predicted: np.ndarray) -> Answers:
    """Such an answer is not simply right or wrong."""
    return Answers(predicted, np.full(len(predicted), np.nan))
