import numpy as np

from tripspan.intervals.quantile_function import NORMAL_SCORES
from tripspan.models.perceptron import Examples, Schedule
from tripspan.models.quantile_network import predict_quantiles, train_member


def test_known_skewed_quantiles_are_learnt_from_numbers_and_categories():
    rng = np.random.default_rng(0)
    x, kind = rng.uniform(-1, 1, (30_000, 1)).astype("f4"), rng.integers(0, 2, (30_000, 1))

    def truth(normal):
        return 0.3 * np.abs(x) + (0.15 + 0.15 * kind) * np.expm1(0.3 * normal) / 0.3

    target = np.column_stack([truth(rng.normal(size=x.shape)), np.ones(len(x))]).astype("f4")
    schedule = Schedule((32, 32), 4, steps=1_500, batch_rows=256, learning_rate=6e-3)
    member = train_member(Examples(x, kind, target), lambda _: np.arange(len(x)), 2, schedule, seed=0)
    quantiles = predict_quantiles([member], x, kind)
    assert (np.diff(quantiles) > 0).all()
    assert np.abs(quantiles - truth(NORMAL_SCORES))[:, 2:-2].mean() < 0.012
