"""The named methods: each is a model paired with an interval rule."""

from typing import Literal, NamedTuple


class Method(NamedTuple):
    model: str
    rule: Literal["quantiles", "knn", "noise", "analytic"]


METHODS = {
    "adaptive": Method("adaptive", "quantiles"),
    "forest-variance": Method("forest", "noise"),
    "boosting-variance": Method("boosting", "noise"),
    "dropout-variance": Method("dropout", "noise"),
    "gaussian-variance": Method("gaussian", "noise"),
    "forest-knn": Method("forest", "knn"),
    "boosting-knn": Method("boosting", "knn"),
    "network-knn": Method("network", "knn"),
    "linear": Method("linear", "analytic"),
    "delta": Method("delta", "analytic"),
    "bayesian": Method("bayesian", "analytic"),
    "bootstrap": Method("bootstrap", "noise"),
}


def paper_models(methods: tuple[str, ...]) -> list[str]:
    """The models of these methods that read the paper's features, each once."""
    return sorted({METHODS[name].model for name in methods} - {"adaptive"})
