"""A saved estimator or model: its state as data, and the metadata by which a Spark ML pipeline finds its class."""

import json
import uuid
from dataclasses import replace
from typing import Any, TypeVar

from tripspan.errors import StorageError
from tripspan.intervals.neighbours import PartitionedNeighbours
from tripspan.saving import from_bytes, to_bytes
from tripspan.storage import Location

T = TypeVar("T")
FORMAT = 1
_METADATA, _STATE, _NEIGHBOURS = "metadata/part-00000", "state.zip", "neighbours"


def save_stage(folder: Location, state: Any, name: str, uid: str | None, overwrite: bool) -> None:
    """The new folder is whole before it takes the place of an old one."""
    draft, old = (folder.parent / f"{folder.name}.{uuid.uuid4().hex[:8]}.{ending}" for ending in ("new", "old"))
    metadata = {"class": f"tripspan.spark.{name}", "uid": uid, "tripspan_format": FORMAT}
    try:
        _check_vacant(folder, overwrite)
        (draft / _METADATA).parent.make_folder()
        try:
            if isinstance(neighbours := getattr(state, "neighbours", None), PartitionedNeighbours):
                state = replace(state, neighbours=replace(neighbours.write(draft / _NEIGHBOURS), address=None))
            (draft / _STATE).write(to_bytes(state))
            (draft / _METADATA).write(json.dumps(metadata).encode())
            if folder.exists():
                folder.move(old)
            draft.move(folder)
        finally:
            draft.delete()
        old.delete()
    except OSError as error:
        raise StorageError(f"Cannot save to {folder}: {error}") from error


def _check_vacant(folder: Location, overwrite: bool) -> None:
    names = {child.name for child in folder.children()} if folder.is_folder() else set()
    if not folder.exists() or (folder.is_folder() and not names):
        return
    if _STATE not in names or names - {"metadata", _STATE, _NEIGHBOURS}:
        raise StorageError(f"{folder} holds something that tripspan did not write. Save to a new folder.")
    if not overwrite:
        raise StorageError(f"{folder} already holds a saved model. Pass overwrite=True to replace it.")


def load_stage(folder: Location, expected: type[T]) -> tuple[T, str | None]:
    """The state, and the uid that it had in Spark ML."""
    if not (folder / _METADATA).exists():
        raise StorageError(f"There is no saved model in {folder}.")
    try:
        metadata = json.loads((folder / _METADATA).read())
        version, uid, content = metadata["tripspan_format"], metadata["uid"], (folder / _STATE).read()
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise StorageError(f"{folder} is damaged, or was not saved by tripspan ({error}).") from error
    if version != FORMAT:
        raise StorageError(f"{folder} has format {version!r}, and this tripspan reads {FORMAT}. Upgrade tripspan.")
    state: Any = from_bytes(content, expected, str(folder))
    if isinstance(neighbours := getattr(state, "neighbours", None), PartitionedNeighbours):
        if not (folder / _NEIGHBOURS).is_folder():
            raise StorageError(f"{folder} is damaged: its neighbours are missing.")
        state = replace(state, neighbours=neighbours.at(folder / _NEIGHBOURS))
    return state, uid
