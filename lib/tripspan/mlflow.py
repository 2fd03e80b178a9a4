"""Taxi models and fitted ConformalIntervals in MLflow, as their own saved folders behind a pyfunc. No pickles."""

import os
import tempfile
from dataclasses import dataclass
from importlib.metadata import requires
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from mlflow.models import Model, ModelSignature, infer_signature
from mlflow.models.model import ModelInfo
from mlflow.types import ColSpec, Schema
from pyarrow import fs

from tripspan.errors import SettingsError, StorageError
from tripspan.intervals.calibration import Calibration
from tripspan.intervals.neighbours import PartitionedNeighbours
from tripspan.pipeline.predicting import TEXT_COLUMNS
from tripspan.pipeline.trip_model import TripModel
from tripspan.spark.stage_folder import load_stage
from tripspan.storage import Location

# The name of the logged data folder says which kind of model it holds.
_TAXI, _INTERVALS = "taxi", "intervals"


def log_model(model: Any, name: str = "model", *, example: pd.DataFrame | None = None, **options: Any) -> ModelInfo:
    """Log what `tripspan.load` or `ConformalIntervals.fit` returned.

    `example` is a few input rows, from which the signature is made; the rows are not stored. `options`, such as
    `registered_model_name`, go to `mlflow.pyfunc.log_model`.
    """
    with tempfile.TemporaryDirectory() as scratch:
        data = _save(model, Location.of(scratch)).address
        defaults = {
            "signature": None if example is None else _signature(_load_pyfunc(data), example),
            # The package goes along, so that a serving environment never asks an index for its name.
            "code_paths": [str(Path(__file__).parent)],
            "pip_requirements": [line for line in requires("tripspan") or () if "extra ==" not in line],
        }
        return mlflow.pyfunc.log_model(name, loader_module=__name__, data_path=data, **(defaults | options))


def load_model(uri: str, folder: str | os.PathLike[str] | None = None) -> Any:
    """The model as it was given to `log_model`. Only its data is read: none of the logged code runs.

    It is downloaded to `folder`, a local path or a volume. Spark's workers read a large model from there.
    """
    root = Location.of(mlflow.artifacts.download_artifacts(uri, dst_path=os.fspath(folder) if folder else None))
    flavor = Model.load(root.address).flavors.get("python_function", {})
    if flavor.get("loader_module") != __name__:
        raise StorageError(f"{uri} was not logged by tripspan. Load it with the MLflow flavor that logged it.")
    data = root / flavor["data"]
    if data.name == _TAXI:
        return TripModel(data)
    from tripspan.spark import ConformalIntervalsModel

    return ConformalIntervalsModel.load(data.address)


def _save(model: Any, scratch: Location) -> Location:
    if isinstance(model, TripModel):
        source, copy = model.folder, scratch / _TAXI
        copy.make_folder()
        fs.copy_files(source.path, copy.path, source.filesystem, copy.filesystem)
        if _checksums(TripModel(copy)) != _checksums(model):
            raise StorageError(f"The model in {source} has changed since it was loaded. Load it again.")
        return copy
    if isinstance(getattr(model, "calibration", None), Calibration) and hasattr(model, "save"):
        neighbours = model.calibration.neighbours
        # Executors would each write their share to their own disk, and the driver would log none of it.
        if isinstance(neighbours, PartitionedNeighbours) and neighbours.address is None:
            raise StorageError(
                "This model's neighbours are in Spark. Save it to a folder that the workers can reach, "
                "and log what ConformalIntervalsModel.load returns."
            )
        model.save((scratch / _INTERVALS).address)
        return scratch / _INTERVALS
    raise SettingsError(
        f"log_model takes what tripspan.load or ConformalIntervals.fit returns, not a {type(model).__name__}."
    )


def _checksums(model: TripModel) -> dict[str, str]:
    return {name: part.checksum for name, part in model.parts.items()}


@dataclass(frozen=True)
class _Pyfunc:
    """Returns only the added columns, as MLflow's models do."""

    model: TripModel | Calibration

    def predict(self, model_input: pd.DataFrame) -> pd.DataFrame:
        if isinstance(self.model, TripModel):
            return self.model.predict(model_input).iloc[:, model_input.shape[1] :]
        return pd.DataFrame(self.model.outputs(model_input), model_input.index)


def _load_pyfunc(path: str) -> _Pyfunc:
    """MLflow calls this, by name. It needs no Spark."""
    data = Location.of(path)
    return _Pyfunc(TripModel(data) if data.name == _TAXI else load_stage(data, Calibration).state)


def _signature(pyfunc: _Pyfunc, example: pd.DataFrame) -> ModelSignature:
    # MLflow cannot infer the type of `reason` from rows that all have bounds.
    outputs = [ColSpec("string" if name in TEXT_COLUMNS else "double", name) for name in pyfunc.predict(example)]
    return ModelSignature(infer_signature(example).inputs, Schema([*outputs]))
