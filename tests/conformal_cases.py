"""Simulated rows and the option sets that the tests of both faces share."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

CASES = {
    "plain": {},
    "two-tailed, limited": {"two_tailed": True, "floor": 0, "ceiling": 25, "percentiles": [5, 50, 95]},
    "spread, groups": {"spread_col": "spread", "group_col": "city"},
    "neighbours, groups": {"difficulty_cols": ["a", "b"], "group_col": "city", "min_group_rows": 20},
    "quantiles": {"quantile_cols": ["q_low", "q_high"]},
    "quantiles, two-tailed, weights": {"quantile_cols": ["q_high", "q_low"], "two_tailed": True, "weight_col": "w"},
    "weights, distribution": {
        "weight_col": "w",
        "group_col": "city",
        "percentiles": [10, 90],
        "thresholds": [10.5, "q_high"],
        "crps": True,
    },
}


def draw(rows, seed=0):
    """Skewed noise that grows with `a` and differs by city, and a biased model. The weights say nothing of labels."""
    random = np.random.default_rng(seed)
    a, b = random.uniform(size=(2, rows))
    city = random.choice(np.array(["x", "y", "rare", None], object), rows, p=[0.6, 0.37, 0.02, 0.01])
    spread = (0.2 + 2 * a) * np.where(city == "y", 3, 1)
    prediction = 5 + 10 * b
    return pd.DataFrame(
        {
            "a": a,
            "b": b,
            "city": pd.Series(city, dtype=object),
            "spread": 0.2 + 2 * a,
            "prediction": prediction,
            "q_low": prediction - 4 * a + 0.2,
            "q_high": prediction + 6 * a,
            "w": random.uniform(0.5, 2, rows),
            "label": prediction + spread * (random.gamma(3, 0.5, rows) - 1),
        }
    )


def drifting(rows, seed=0):
    """Hourly rows whose five features and noise each keep 99% of their last value."""
    *features, noise = lfilter([0.14], [1, -0.99], np.random.default_rng(seed).normal(size=(6, rows + 500)))[:, 500:]
    times = np.datetime64("2024-01-01", "ns") + np.arange(rows).astype("m8[h]")
    return pd.DataFrame(dict(zip("abcde", features, strict=True)) | {"at": times, "label": features[0] + noise})
