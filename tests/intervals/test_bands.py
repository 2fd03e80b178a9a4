import numpy as np
import pytest

from tripspan.intervals.bands import Bands


def draw(rows, seed):
    rng = np.random.default_rng(seed)
    prediction = rng.random(rows)
    return prediction, rng.normal(size=rows) * np.where(prediction < 0.1, 2, 1)


def test_a_noisy_tenth_covers_as_well_as_the_rest():
    bands, (prediction, scores) = Bands.fit(*draw(60_000, 0), [0.9]), draw(100_000, 1)
    found = list(bands.members(prediction, np.arange(len(scores))))
    assert (len(found), bands.count) == (5, 60_000)
    for ranked, rows in found:
        low, high = ranked.tails(0.9)
        assert ((low <= scores[rows]) & (scores[rows] <= high)).mean() == pytest.approx(0.9, abs=0.015)


def test_few_rows_or_equal_predictions_are_one_band():
    prediction, scores = draw(60_000, 0)
    assert len(Bands.fit(prediction[:5_000], scores[:5_000], [0.9]).ranked) == 1
    assert len(Bands.fit(np.ones(60_000), scores, [0.9]).ranked) == 1
