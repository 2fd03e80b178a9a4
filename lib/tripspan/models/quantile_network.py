"""Networks that predict a row's quantiles, which cannot cross, trained on the pinball loss."""

from collections.abc import Sequence

import numpy as np

from tripspan.intervals.quantile_function import MEDIAN, NORMAL_SCORES, PROBABILITIES
from tripspan.models.perceptron import DrawEpoch, Examples, Perceptron, Schedule, train

# A network's outputs are the median and the logs of the gaps outward from it; this matrix adds them up.
_source, _quantile = np.indices((len(PROBABILITIES),) * 2)
_SUMS = np.where(_source < MEDIAN, -1 * (_quantile <= _source), (_quantile >= _source) | (_source == MEDIAN))
_SUMS = _SUMS.astype(np.float32)
_START_GAPS = np.insert(0.25 * np.diff(NORMAL_SCORES), MEDIAN, 1).astype(np.float32)
_TARGETS = PROBABILITIES.astype(np.float32)
# The pinball loss of a tail quantile is small by nature; weigh it up a little so that it is still learnt.
_LOSS_WEIGHTS = np.exp(0.15 * NORMAL_SCORES**2).astype(np.float32)
_KINK_WIDTH = 0.04
_IS_MEDIAN = np.arange(len(PROBABILITIES)) == MEDIAN
# Gaps times this give a standard deviation, read from the 5% and 95% quantiles.
_DEVIATION = (_SUMS[:, -3] - _SUMS[:, 2]) / np.float32(2 * NORMAL_SCORES[-3])
_DISAGREEMENT_WEIGHT = 2


def _gaps(outputs: np.ndarray) -> np.ndarray:
    gaps = np.exp(np.clip(outputs, -6, 3)) * _START_GAPS
    gaps[:, MEDIAN] = outputs[:, MEDIAN]
    return gaps


def _loss_gradient(outputs: np.ndarray, target: np.ndarray) -> np.ndarray:
    gaps = _gaps(outputs)
    above = np.clip((gaps @ _SUMS - target[:, :1]) / _KINK_WIDTH + 0.5, 0, 1)
    gaps[:, MEDIAN] = 1
    return (((above - _TARGETS) * _LOSS_WEIGHTS * target[:, 1:]) @ _SUMS.T) * gaps


def train_member(
    examples: Examples, draw_epoch: DrawEpoch, category_count: int, schedule: Schedule, seed: int
) -> Perceptron:
    """Targets have two columns: the label, near 0 with a spread near 0.25, and the row's weight."""
    return train(examples, draw_epoch, category_count, len(PROBABILITIES), _loss_gradient, schedule, seed)


def predict_quantiles(
    members: Sequence[Perceptron], numbers: np.ndarray, categories: np.ndarray, doubt: np.ndarray | float = 0
) -> np.ndarray:
    """The ensemble's quantile at each of PROBABILITIES.

    A network is too sure wherever it had few examples. So each row's variance grows with the members' disagreement
    about it, and by the share `doubt`.
    """
    outputs = np.array([member.predict(numbers, categories) for member in members])
    gaps = _gaps(outputs.mean(axis=0))
    medians = outputs[:, :, MEDIAN]
    disagreement = np.square(medians - gaps[:, MEDIAN]).sum(axis=0) / max(len(members) - 1, 1)
    growth = np.sqrt(1 + doubt + _DISAGREEMENT_WEIGHT * disagreement / np.square(gaps @ _DEVIATION))
    return (gaps * np.where(_IS_MEDIAN, np.float32(1), growth[:, None])) @ _SUMS
