"""A saved estimator or model: its state as data, and the metadata by which a Spark ML pipeline finds its class."""

import json
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from tripspan.errors import StorageError
from tripspan.intervals.neighbours import PartitionedNeighbours
from tripspan.saving import from_bytes, to_bytes
from tripspan.storage import Location

FORMAT = 2
_METADATA, _STATE, _NEIGHBOURS, _SPARK_ML = "metadata/part-00000", "state.zip", "neighbours", "spark-ml"
# Each save has a folder of its own, which the metadata names. Format 1 had its contents beside the metadata.
_CONTENTS = re.compile(rf"contents-[0-9a-f]{{8}}|{_STATE}|{_NEIGHBOURS}")


class SavedStage(NamedTuple):
    state: Any
    uid: str | None  # the one that it had in Spark ML
    spark_ml: Location | None  # where its regressor is, if it has one


def save_stage(
    folder: Location,
    state: Any,
    name: str,
    uid: str | None,
    overwrite: bool,
    write_spark_ml: Callable[[Location], None] | None = None,
) -> None:
    """An old model stays whole and in place until the metadata, replaced in one step, names the new one."""
    contents, neighbours = folder / f"contents-{uuid.uuid4().hex[:8]}", getattr(state, "neighbours", None)
    metadata = {"class": f"tripspan.spark.{name}", "uid": uid, "tripspan_format": FORMAT, "contents": contents.name}
    try:
        _check_vacant(folder, overwrite)
        existed = folder.exists()
        try:
            contents.make_folder()
            if isinstance(neighbours, PartitionedNeighbours):
                state = replace(state, neighbours=replace(neighbours.write(contents / _NEIGHBOURS), address=None))
            if write_spark_ml:
                write_spark_ml(contents / _SPARK_ML)
            (contents / _STATE).write(to_bytes(state))
            (contents / "metadata").write(json.dumps(metadata | {"spark_ml": bool(write_spark_ml)}).encode())
            (folder / _METADATA).parent.make_folder()
            (contents / "metadata").move(folder / _METADATA)
        except Exception:
            with suppress(OSError):
                # On an object store a move is a copy, which may have arrived all the same.
                if not (folder / _METADATA).exists() or contents.name.encode() not in (folder / _METADATA).read():
                    (contents if existed else folder).delete()
            raise
    except OSError as error:
        raise StorageError(f"Cannot save to {folder}: {error}") from error
    if isinstance(neighbours, PartitionedNeighbours) and (neighbours.address or "").startswith(f"{folder}/"):
        neighbours.address = (contents / _NEIGHBOURS).address  # the ones that it read are about to go
    with suppress(OSError):  # the next save clears what is left
        for child in folder.children():
            if child != contents and _CONTENTS.fullmatch(child.name):
                child.delete()


def _check_vacant(folder: Location, overwrite: bool) -> None:
    names = {child.name for child in folder.children()} if folder.is_folder() else set()
    if not folder.exists() or (folder.is_folder() and not names):
        return
    own = set(filter(_CONTENTS.fullmatch, names))
    if not own - {_NEIGHBOURS} or names - own - {"metadata"}:
        raise StorageError(f"{folder} holds something that tripspan did not write. Save to a new folder.")
    if not overwrite and (_STATE in names or (folder / _METADATA).exists()):
        raise StorageError(f"{folder} already holds a saved model. Pass overwrite=True to replace it.")


def load_stage(folder: Location, expected: type) -> SavedStage:
    if not (folder / _METADATA).exists():
        raise StorageError(f"There is no saved model in {folder}.")
    try:
        metadata = json.loads((folder / _METADATA).read())
        version, uid = metadata["tripspan_format"], metadata["uid"]
        if version not in (1, FORMAT):
            raise StorageError(
                f"{folder} has format {version!r}, and this tripspan reads up to {FORMAT}. Upgrade tripspan."
            )
        if version > 1 and not _CONTENTS.fullmatch(metadata["contents"]):
            raise KeyError("contents")
        contents = folder / metadata["contents"] if version > 1 else folder
        content = (contents / _STATE).read()
    except (OSError, json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise StorageError(f"{folder} is damaged, or was not saved by tripspan ({error}).") from error
    state: Any = from_bytes(content, expected, str(folder))
    if isinstance(neighbours := getattr(state, "neighbours", None), PartitionedNeighbours):
        if not (contents / _NEIGHBOURS).is_folder():
            raise StorageError(f"{folder} is damaged: its neighbours are missing.")
        state = replace(state, neighbours=neighbours.at(contents / _NEIGHBOURS))
    return SavedStage(state, uid, contents / _SPARK_ML if metadata.get("spark_ml") else None)
