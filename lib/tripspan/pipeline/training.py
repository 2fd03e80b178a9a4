"""The train stage: fit each model once on the training sample, calibrate each method, and save them."""

from functools import partial

import numpy as np

from tripspan.hashing import uniform
from tripspan.intervals.levels import require_rows
from tripspan.models.base import TrainingData
from tripspan.models.perceptron import Perceptron
from tripspan.pipeline.calibrating import Calibrating
from tripspan.pipeline.folder import Manifest
from tripspan.pipeline.methods import METHODS, paper_models
from tripspan.pipeline.model_store import Part, seal
from tripspan.pipeline.scorer import COHORT_TRIPS_A_DAY, Context
from tripspan.pipeline.settings import Settings
from tripspan.pipeline.workspace import Workspace, parquet_files
from tripspan.storage import Location
from tripspan.taxi import adaptive
from tripspan.taxi.paper_matrix import INPUTS, PaperMatrix, PaperModel, as_matrix
from tripspan.taxi.slices import read_trips
from tripspan.taxi.trips import SERVICES, Trips, concat, select

# These describe the files of one run, and would misread the next ones that the model is given.
_OF_ONE_INPUT = {"timestamp_zone", "check_distance_unit"}


def require_calibration_rows(settings: Settings, by_role: dict[str, int]) -> None:
    for rule in {METHODS[name].rule for name in settings.methods}:
        if rule == "knn":
            require_rows(by_role["rank"], settings.confidence, False, "trips to rank (a tenth of those kept)")
        if rule == "quantiles":
            rows = by_role["rank"] + by_role["reference"]
            require_rows(rows, settings.confidence, True, "calibration trips (a fifth of those kept)")


def _whole_trips(files: list[Location], role: str, featurizer: Part, seed: int) -> Trips:
    """In a random order that depends on the trips alone."""
    trips = concat([read_trips(file, [*INPUTS, "trip_id", "duration_s", "copy"], role) for file in files])
    rows = np.flatnonzero(~trips["copy"])
    return featurizer.value.usable(select(trips, rows[np.argsort(uniform(trips["trip_id"][rows], "order", seed))]))


def _fit_paper_models(work: Workspace, files: list[Location], featurizer: Part) -> dict[str, PaperModel]:
    from tripspan.spark.fitting import fit_models

    settings = work.settings
    fit, validation = (_whole_trips(files, role, featurizer, settings.seed) for role in ("fit", "validation"))
    matrix = PaperMatrix.fit(fit)
    x, x_validation = (as_matrix(matrix.columns(trips)) for trips in (fit, validation))
    data = TrainingData(x, fit["duration_s"], x_validation, validation["duration_s"])
    names, scratch = paper_models(settings.methods), work.folder.scratch()
    models = fit_models(work.spark, names, data, settings.models, settings.training.where, settings.seed, scratch)
    return {name: PaperModel(matrix, model) for name, model in models.items()}


def _fit_member(files: list[Location], featurizer: Part, options: adaptive.AdaptiveOptions, seed: int) -> Perceptron:
    columns = [*adaptive.INPUTS, "duration_s", "copy"]
    parts = (featurizer.value.usable(read_trips(file, columns)) for file in files)
    return adaptive.fit_member(featurizer.value.encoder, parts, options, seed)


def _fit_adaptive(work: Workspace, files: list[Location], featurizer: Part, rows: int) -> adaptive.AdaptiveModel:
    options = work.settings.adaptive
    fit = partial(_fit_member, files, featurizer, options)
    seeds = [100 * work.settings.seed + member for member in range(options.members_for(rows))]
    members = list(map(fit, seeds)) if work.settings.training.where == "driver" else work.each(fit, seeds)
    return adaptive.AdaptiveModel(featurizer.value.encoder, members)


def train(work: Workspace) -> Manifest:
    settings, described, samples = work.settings, work.earlier["features"], work.folder / "samples"
    require_calibration_rows(settings, described["rows_by_role"])
    featurizer, files = Part.open(samples / "featurizer.zip"), parquet_files(samples / "train")
    used = sum(int((~read_trips(file, ["copy"])["copy"]).sum()) for file in files)
    fitted: dict[str, object] = {}
    if paper_models(settings.methods):
        fitted |= _fit_paper_models(work, files, featurizer)
    if "adaptive" in settings.methods:
        fitted["adaptive"] = _fit_adaptive(work, files, featurizer, used)
    folder = work.output("model")
    models = {name: Part.save(model, folder / "models" / f"{name}.zip") for name, model in fitted.items()}
    del fitted

    calibrating = Calibrating(work, featurizer, parquet_files(samples / "calibration"), folder)
    ranked = {name: calibrating.fit(name, models[METHODS[name].model]) for name in settings.methods}
    context = Context(
        featurizer=featurizer.value,
        cleaning=settings.clean.model_dump(exclude=_OF_ONE_INPUT),
        methods=settings.methods,
        levels=settings.confidence,
        same_hour=settings.features.hourly == "same-hour",
        weekdays=tuple(described["weekdays"]),
        services=tuple(map(SERVICES.index, described["services"])),
        seen_until=described["seen_until"],
        calibrated_until=described["seen_until"],
        cohort_share=min(1, COHORT_TRIPS_A_DAY / described["trips_a_day"]),
        noise_groups=settings.training.noise_groups,
        calibration_rows=ranked,
        allows_for_drift=True,
        # The features of a format 1 folder were described without these.
        **{name: described[name] for name in ("seen_from", "hours", "boroughs", "longest_km") if name in described},
    )
    Part.save(context, folder / "context.zip")
    seal(folder)
    notes = []
    if used < described["rows"]["train"]:
        notes.append(f"Models train on a sample of {used:,} of the {described['rows']['train']:,} training trips.")
    return {"training_rows": used, "calibration_rows": ranked, "notes": notes}
