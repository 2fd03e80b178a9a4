"""A saved model as users meet it: `tripspan.load(folder).predict(trips)`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from tripspan.errors import InputError, SettingsError
from tripspan.pipeline.folder import RunFolder
from tripspan.pipeline.inputs import as_list, files_named
from tripspan.pipeline.interval_rules import Question
from tripspan.pipeline.model_store import MANIFEST, open_parts
from tripspan.pipeline.predicting import NO_HISTORY, TEXT_COLUMNS, History, Predictor, reach_s
from tripspan.pipeline.scorer import Context, Scorer
from tripspan.pipeline.settings import DownloadSettings, load_settings, one_of, parse_levels
from tripspan.pipeline.spark_frames import collected, date_order_of, trip_columns
from tripspan.storage import Location
from tripspan.taxi import week
from tripspan.taxi.judging import Form
from tripspan.taxi.layouts import layout_of
from tripspan.taxi.reading import Batch, mark_of, read_history, read_table
from tripspan.taxi.rules import Rules
from tripspan.taxi.trips import Trips, select

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Prepared history travels to Spark's workers inside the query, which Spark Connect caps at 128 MiB.
MAX_SPARK_HISTORY_ROWS = 5_000_000
_FIRST_ROWS = 10_000  # of a Spark frame, which show its decimal mark and the unit of its distances
_TRIPS, _HISTORY = "The trips frame", "The history"


class TripModel:
    def __init__(self, folder: Location, settings: Mapping[str, Any] | None = None) -> None:
        self.folder = (
            folder if any((folder / name).exists() for name in (MANIFEST, "context.zip")) else RunFolder(folder).model
        )
        self.parts = open_parts(self.folder)
        self.context: Context = Scorer.context_of(self.parts)
        self._scorers = {method: Scorer.of(self.parts, method) for method in self.context.methods}
        self._identity = "".join(part.checksum for part in self.parts.values())
        self.rules = load_settings({"clean": self.context.cleaning}, settings).clean

    @property
    def methods(self) -> tuple[str, ...]:
        return self.context.methods

    @property
    def confidence(self) -> tuple[float, ...]:
        return self.context.levels

    def predict(
        self,
        trips: Any,
        history: Any = None,
        *,
        method: str | None = None,
        confidence: float | Sequence[float] | None = None,
        within: float | None = None,
    ) -> Any:
        """A pandas or Spark frame of trips, with `prediction` and bounds in seconds, and `reason` where there are none.

        `known` says in words whether a trip had a history and a distance.

        `history` is recent finished trips: a frame, files, or what `prepare_history` returned. `within` is minutes,
        and adds `probability_within`.
        """
        if not isinstance(trips, pd.DataFrame):
            if not hasattr(trips, "sparkSession"):
                raise InputError(f"predict takes a pandas or Spark DataFrame, not a {type(trips).__name__}.")
            return _predict_in_spark(self.predictor(history, method, confidence, within), trips, self.rules)
        batch = read_table(_table(trips, tuple(map(str, trips.columns)), False, _TRIPS), self.rules, _TRIPS, False)
        predictor = self.predictor(history, method, confidence, within, pickup_span(batch))
        predictor.refuse_clash(batch.raw.column_names, _TRIPS)
        predictor.check_distance_unit(batch, _TRIPS, self.rules)
        return pd.concat([trips, _as_frame(predictor, batch, trips.index)], axis=1)

    def prepare_history(self, history: Any, span: tuple[int, int] | None = None) -> History:
        """Do once the work that each `predict` with this history would repeat."""
        if isinstance(history, History):
            if history.model not in (None, self._identity):
                raise InputError("This history was prepared by another model. Prepare it again with this one.")
            return history
        finished = _finished_trips(history, self.rules)
        if span:
            picked_up = week.seconds(finished["pickup_time"])
            finished = select(finished, (picked_up >= span[0] - reach_s(self.context)) & (picked_up <= span[1]))
        return History.of(finished, self.context, self._scorers.get("adaptive"), self._identity)

    def predictor(
        self,
        history: Any,
        method: str | None,
        confidence: Any,
        within: float | None,
        span: tuple[int, int] | None = None,
    ) -> Predictor:
        default = "adaptive" if "adaptive" in self.methods else self.methods[0]
        scorer = self._scorers[one_of(method.strip().lower(), self.methods, "trained method") if method else default]
        if within is not None and not (isinstance(within, Real) and 0 < float(within) < math.inf):
            raise SettingsError(f"`within` is a number of minutes above 0, not {within!r}.")
        levels = self.confidence if confidence is None else parse_levels(confidence)
        prepared = NO_HISTORY if history is None else self.prepare_history(history, span)
        if prepared.lacks_speeds and not scorer.tracks:  # the paper's models were calibrated on the hour's true speed
            prepared = NO_HISTORY
        return Predictor(scorer, Question(levels, within and 60 * within), prepared)


def pickup_span(batch: Batch) -> tuple[int, int]:
    picked_up = week.seconds(batch.trips["pickup_time"][batch.reason == 0])
    return (int(picked_up.min()), int(picked_up.max())) if len(picked_up) else (0, 0)


def _as_arrow(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # numbers and text mixed, as typed-in columns are
        return pa.array(column.astype("string"))


def _table(frame: pd.DataFrame, names: tuple[str, ...], finished: bool, source: str) -> pa.Table:
    """The columns that describe trips, with blanks for the rest, whose names still tell the service."""
    used = layout_of(names, finished, source).columns.values()
    labels = frame.columns if len(frame.columns) == len(names) else dict(zip(sorted(used), frame.columns, strict=True))
    blank = pa.nulls(len(frame))
    return pa.table([_as_arrow(frame[labels[at]]) if at in used else blank for at in range(len(names))], names=names)


def _as_frame(predictor: Predictor, batch: Batch, index: pd.Index) -> pd.DataFrame:
    numbers, texts = predictor.predict(batch)
    values = [*numbers, *(pd.Series(text.to_numpy(zero_copy_only=False), index, object) for text in texts)]
    return pd.DataFrame(dict(zip((*predictor.number_columns, *TEXT_COLUMNS), values, strict=True)), index)


def _finished_trips(history: Any, rules: Rules) -> Trips:
    if hasattr(history, "sparkSession"):
        names = tuple(history.columns)
        history = collected(
            history.select(*trip_columns(history, rules, True, _HISTORY)).limit(MAX_SPARK_HISTORY_ROWS + 1)
        )
        if len(history) > MAX_SPARK_HISTORY_ROWS:
            raise InputError(f"{_HISTORY} has over {MAX_SPARK_HISTORY_ROWS:,} rows. Only the last 8 days count.")
    elif isinstance(history, pd.DataFrame):
        names = tuple(map(str, history.columns))
    else:
        return read_history(files_named(as_list(history), DownloadSettings()), rules)
    return read_history(_table(history, names, True, _HISTORY) if len(history) else pa.table({}), rules)


def _form_in_spark(predictor: Predictor, trips: "DataFrame", rules: Rules) -> Form:
    """Settle once for the whole frame what its batches must not each guess, and check its distances."""
    names, order = tuple(trips.columns), date_order_of(trips, rules, _TRIPS)
    form = Form(layout_of(names, False, _TRIPS), order, None)
    if trips.isStreaming or "distance_km" not in form.layout.columns:
        return form
    first = collected(trips.select(*trip_columns(trips, rules, False, _TRIPS)).limit(_FIRST_ROWS))
    table = _table(first, names, False, _TRIPS)
    form = replace(form, decimal_mark=mark_of(table, form.layout))
    predictor.check_distance_unit(read_table(table, rules, _TRIPS, False, form), _TRIPS, rules)
    return form


def _predict_in_spark(predictor: Predictor, trips: "DataFrame", rules: Rules) -> "DataFrame":
    from pyspark.sql import functions as F

    from tripspan.spark.columns import by_position, spare_name
    from tripspan.spark.tasks import task_threads

    names, result, streaming = tuple(trips.columns), spare_name(trips, "answer"), trips.isStreaming
    predictor.refuse_clash(list(names), _TRIPS)
    form = _form_in_spark(predictor, trips, rules)

    def predict(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        with task_threads():
            for frame in frames:
                batch = read_table(_table(frame, names, False, _TRIPS), rules, _TRIPS, False, form)
                if streaming:
                    predictor.check_distance_unit(batch, _TRIPS, rules)
                yield _as_frame(predictor, batch, frame.index)

    kinds = dict.fromkeys(predictor.number_columns, "double") | dict.fromkeys(TEXT_COLUMNS, "string")
    udf = F.pandas_udf(predict, ", ".join(map(" ".join, kinds.items())))  # type: ignore[call-overload]
    answered = trips.withColumn(result, udf(by_position(trip_columns(trips, rules, False, _TRIPS))))
    return answered.withColumns({name: F.col(result)[name] for name in kinds}).drop(result)
