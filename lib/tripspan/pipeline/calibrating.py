"""Fit each kind of interval rule on the calibration sample, or renew one from new trips."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from tripspan.hashing import uniform
from tripspan.intervals.bands import Bands
from tripspan.intervals.calibration import Calibration
from tripspan.intervals.levels import require_rows, rows_needed
from tripspan.intervals.neighbours import PartitionedNeighbours
from tripspan.intervals.noise import InherentNoise
from tripspan.intervals.options import IntervalOptions
from tripspan.pipeline.interval_rules import POOLED, KnnRule, QuantileRule, Rule, VarianceRule
from tripspan.pipeline.methods import METHODS
from tripspan.pipeline.model_store import Part
from tripspan.pipeline.workspace import Workspace, parquet_files
from tripspan.storage import Location
from tripspan.taxi.paper_matrix import NEIGHBOUR_COLUMNS
from tripspan.taxi.slices import read_trips, write_table
from tripspan.taxi.trips import Trips, concat, select

_MIN_NOISE_ROWS = 10


def _measure(featurizer: Part, measure: Callable[[Trips], Trips], role: str | None, file: Location) -> Trips:
    trips = featurizer.value.usable(read_trips(file, role=role))
    return measure(trips) | {name: trips[name] for name in ("duration_s", "group", "copy")}


def _groups(measured: Trips, least_rows: int) -> dict[int, np.ndarray]:
    """The rows of each situation that has enough of them."""
    enough = np.flatnonzero(np.bincount(measured["group"]) >= least_rows)
    return {POOLED: ~measured["copy"]} | {int(group): measured["group"] == group for group in enough}


def write_knn_inputs(
    featurizer: Part,
    model: Part,
    role: str,
    kept: list[str],
    folder: Location,
    file: Location,
    share: float = 1,
    widening: Callable[[Trips], np.ndarray] | None = None,
) -> int:
    """What neighbour search and the conformal step read of the trips in one role. Returns how many are whole."""
    trips = read_trips(file, role=role)
    trips = featurizer.value.usable(select(trips, uniform(trips["trip_id"], "neighbour") < share))
    if len(trips["trip_id"]):
        columns = KnnRule.inputs(model.value, trips) | {name: trips[name] for name in kept}
        columns |= {"widening": widening(trips)} if widening else {}
        write_table(pa.table(columns | {"group": trips.get("group", trips["situation"])}), folder / file.name)
    return int((~trips["copy"]).sum()) if "copy" in trips else 0


def _with_old_groups(new: Calibration, old: Calibration) -> Calibration:
    ranked = dict(zip(old.groups.names, old.ranked, strict=False)) | dict(
        zip(new.groups.names, new.ranked, strict=False)
    )
    return replace(new, groups=replace(new.groups, names=tuple(ranked)), ranked=(*ranked.values(), new.ranked[-1]))


@dataclass(frozen=True)
class Calibrating:
    work: Workspace
    featurizer: Part
    files: list[Location]
    folder: Location

    def fit(self, method: str, model: Part, old: Rule | None = None) -> int:
        """Save the method's rule, and return how many whole trips it rests on.

        A situation that the new trips cannot calibrate keeps what `old` had for it.
        """
        rule: Rule
        match METHODS[method].rule:
            case "quantiles":
                rule, rows = self._quantiles(model, old.scores if isinstance(old, QuantileRule) else {})
            case "knn":
                rule, rows = self._knn(method, model, old.calibration if isinstance(old, KnnRule) else None)
            case kind:
                rule, rows = self._variance(
                    model, kind == "analytic", old.noise if isinstance(old, VarianceRule) else {}
                )
        Part.save(rule, self.folder / "rules" / f"{method}.zip")
        return rows

    def _measured(self, measure: Callable[[Trips], Trips], role: str | None) -> Trips:
        return concat(self.work.each(partial(_measure, self.featurizer, measure, role), self.files))

    def _quantiles(self, model: Part, old: dict[int, Bands]) -> tuple[Rule, int]:
        # This rule needs no references, so it ranks every calibration trip.
        measured, levels = self._measured(lambda trips: QuantileRule.conformity(model.value, trips), None), self._levels
        require_rows(int((~measured["copy"]).sum()), levels, True, "calibration trips")
        groups = _groups(measured, rows_needed(levels[-1], two_tailed=True))
        scores = {
            group: Bands.fit(measured["median"][rows], measured["score"][rows], levels)
            for group, rows in groups.items()
        }
        return QuantileRule(old | scores, self.work.settings.clean.max_duration_s), scores[POOLED].count

    def _variance(self, model: Part, whole: bool, old: dict[int, InherentNoise]) -> tuple[Rule, int]:
        measured = self._measured(
            lambda trips: {"prediction": model.value.predict(model.value.columns(trips))}, "reference"
        )
        count = self.work.settings.training.noise_groups
        noise = {
            group: InherentNoise.fit(measured["prediction"][rows], measured["duration_s"][rows], count)
            for group, rows in _groups(measured, _MIN_NOISE_ROWS).items()
        }
        return VarianceRule(old | noise, whole), int((~measured["copy"]).sum())

    def _knn(self, method: str, model: Part, old: Calibration | None) -> tuple[Rule, int]:
        from tripspan.spark import conformal

        work, settings = self.work, self.work.settings
        ranked, references = work.folder.scratch(), work.folder.scratch()
        write = partial(write_knn_inputs, self.featurizer, model)
        jobs = [partial(write, "rank", ["duration_s"], ranked, file) for file in self.files]
        if old is None:
            features = parquet_files(work.folder / "features")
            share = settings.training.reference_rows / max(work.earlier["features"]["rows_by_role"]["reference"], 1)
            jobs += [partial(write, "reference", ["duration_s"], references, file, share) for file in features]
        rows = sum(work.each(lambda job: job(), jobs))
        require_rows(rows, self._levels, False, "trips to rank")
        if old is None:
            options = IntervalOptions(
                label_col="duration_s",
                confidence=self._levels,
                difficulty_cols=NEIGHBOUR_COLUMNS,
                group_col="group",
                floor=0,
                neighbours=settings.neighbours.options(settings.seed),
                max_local_rows=settings.neighbours.max_local_rows,
                min_group_rows=rows_needed(self._levels[-1]),
            )
            stored = self.folder / "references" / method
            fitted = conformal.calibrate(work.frame(ranked), options, references=work.frame(references), folder=stored)
        else:
            fitted = _with_old_groups(conformal.rerank(work.frame(ranked), old), old)
        if isinstance(fitted.neighbours, PartitionedNeighbours):
            # A model finds its references beside itself, wherever it has been moved.
            fitted = replace(fitted, neighbours=replace(fitted.neighbours, address=None))
        ranked.delete()
        references.delete()
        return KnnRule(fitted), rows

    @property
    def _levels(self) -> tuple[float, ...]:
        return self.work.settings.confidence
