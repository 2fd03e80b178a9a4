"""The models by name, each as jobs that can run anywhere and a last step that joins their results."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

from threadpoolctl import threadpool_limits

from tripspan.errors import SettingsError
from tripspan.models.base import Model, TrainingData, in_threads
from tripspan.models.boosting import fit_boosting
from tripspan.models.bootstrap import Bootstrap, fit_member
from tripspan.models.forest import fit_part, forest_parts, join_forest
from tripspan.models.keras_training import fit_dropout, fit_gaussian, fit_network
from tripspan.models.options import ModelOptions
from tripspan.models.regression import fit_bayesian, fit_delta, fit_linear

Job = Callable[[TrainingData], Any]
Planner = Callable[[ModelOptions, int], list[Job]]


@dataclass(frozen=True)
class ModelKind:
    """`jobs(options, seed)` take one core each. `finish(results, data, options, seed)` has all the driver's cores.

    Kinds with the same `jobs` share one set of results.
    """

    jobs: Planner = lambda options, seed: []
    finish: Callable[[list[Any], TrainingData, ModelOptions, int], Model] = lambda results, *_: results[0]
    needs_tensorflow: bool = False


def _forest_jobs(options: ModelOptions, seed: int) -> list[Job]:
    grow = partial(fit_part, options=options.forest, seed=seed)
    return [partial(grow, numbers=numbers) for numbers in forest_parts(options.forest)]


def _bootstrap_jobs(options: ModelOptions, seed: int) -> list[Job]:
    fit = partial(fit_member, options=options.bootstrap, seed=seed)
    return [partial(fit, number=number) for number in range(options.bootstrap.members)]


def _network_job(fit: Callable[..., Model]) -> Planner:
    return lambda options, seed: [partial(fit, options=options.network, seed=seed)]


_plain_network = _network_job(fit_network)

# Jobs start in this order, the longest first.
MODELS: dict[str, ModelKind] = {
    "dropout": ModelKind(_network_job(fit_dropout), needs_tensorflow=True),
    "gaussian": ModelKind(_network_job(fit_gaussian), needs_tensorflow=True),
    "network": ModelKind(_plain_network, needs_tensorflow=True),
    "bayesian": ModelKind(
        _plain_network,
        lambda networks, data, options, _: fit_bayesian(data, options.bayesian, networks[0]),
        needs_tensorflow=True,
    ),
    "delta": ModelKind(lambda options, seed: [partial(fit_delta, options=options.delta, seed=seed)]),
    "forest": ModelKind(_forest_jobs, lambda parts, *_: join_forest(parts)),
    "bootstrap": ModelKind(_bootstrap_jobs, lambda members, *_: Bootstrap(members)),
    "boosting": ModelKind(finish=lambda _, data, options, seed: fit_boosting(data, options.boosting, seed)),
    "linear": ModelKind(finish=lambda _, data, options, seed: fit_linear(data.x, data.y, options.linear)),
}


def require_installed(names: Iterable[str]) -> None:
    """Refuse models that cannot be trained here, before any work starts."""
    names = sorted(set(names))
    if unknown := [name for name in names if name not in MODELS]:
        raise SettingsError(f"There is no model named {unknown[0]!r}. Choose from {', '.join(sorted(MODELS))}.")
    neural = [name for name in names if MODELS[name].needs_tensorflow]
    if neural and find_spec("tensorflow") is None:
        raise SettingsError(
            f"Training {', '.join(neural)} takes TensorFlow, which is not installed. "
            "Install the `neural` extra (pip install 'tripspan[neural]'), or choose other methods."
        )


def fit_named(
    names: Iterable[str],
    data: TrainingData,
    options: ModelOptions,
    seed: int,
    run_jobs: Callable[[list[Job], TrainingData], list[Any]] | None = None,
) -> dict[str, Model]:
    """Train each named model once. `run_jobs` says where the jobs run: by default on this machine's cores."""
    names = list(dict.fromkeys(names))
    require_installed(names)
    plans = {kind.jobs: kind.jobs(options, seed) for name, kind in MODELS.items() if name in names}
    jobs = [job for plan in plans.values() for job in plan]
    outcomes = iter((run_jobs or run_in_threads)(jobs, data) if jobs else [])
    results = {planner: [next(outcomes) for _ in plan] for planner, plan in plans.items()}
    return {name: MODELS[name].finish(results[MODELS[name].jobs], data, options, seed) for name in names}


def run_in_threads(jobs: list[Job], data: TrainingData) -> list[Any]:
    """scikit-learn's trees, TensorFlow and NumPy all release the interpreter lock while they work."""
    # SciPy brings a BLAS of its own, which must be loaded before it can be limited.
    import scipy.linalg  # noqa: F401

    with threadpool_limits(1, "blas"):  # for a lone job too, so that it rounds as it would on a worker
        return in_threads(lambda job: job(data), jobs)
