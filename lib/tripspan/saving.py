"""Fitted objects as data: a zip of JSON and NumPy arrays, from which only `@saved` dataclasses are rebuilt."""

import dataclasses
import io
import json
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tripspan.errors import StorageError

T = TypeVar("T")
_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}


def saved(tag: str) -> Callable[[type[T]], type[T]]:
    """Let a dataclass be saved. The tag and the field names become part of the model format.

    Fields may hold None, numbers, text, bytes, non-object arrays, lists, tuples, dicts and other saved classes.
    """

    def register(cls: type[T]) -> type[T]:
        if _CLASSES.get(tag, cls).__module__ != cls.__module__:
            raise TypeError(f"The tag {tag!r} already belongs to {_CLASSES[tag]}.")
        _CLASSES[tag], _TAGS[cls] = cls, tag
        return cls

    return register


def _encode(value: Any, members: list[bytes]) -> Any:
    if isinstance(value, np.ndarray):
        buffer = io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        members.append(buffer.getvalue())
        return {"array": len(members) - 1}
    if isinstance(value, bytes):
        members.append(value)
        return {"bytes": len(members) - 1}
    if type(value) in _TAGS:
        fields = {field.name: _encode(getattr(value, field.name), members) for field in dataclasses.fields(value)}
        return {"class": _TAGS[type(value)], "fields": fields}
    if isinstance(value, dict):
        return {"dict": [_encode(list(item), members) for item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), members)}
    if isinstance(value, list):
        return [_encode(item, members) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(node: Any, archive: zipfile.ZipFile) -> Any:
    match node:
        case {"array": member}:
            return np.load(io.BytesIO(archive.read(str(member))), allow_pickle=False)
        case {"bytes": member}:
            return archive.read(str(member))
        case {"class": tag, "fields": fields}:
            return _CLASSES[tag](**{name: _decode(field, archive) for name, field in fields.items()})
        case {"dict": items}:
            return dict(_decode(items, archive))
        case {"tuple": items}:
            return tuple(_decode(items, archive))
        case list():
            return [_decode(item, archive) for item in node]
    return node


def to_bytes(value: Any) -> bytes:
    members: list[bytes] = []
    tree = json.dumps(_encode(value, members)).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in [("tree.json", tree), *enumerate(members)]:
            # A bare ZipInfo carries no date, so equal objects give equal bytes.
            archive.writestr(zipfile.ZipInfo(str(name)), content)
    return buffer.getvalue()


def from_bytes(content: bytes, expected: type[T], name: str = "The saved model") -> T:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            value = _decode(json.loads(archive.read("tree.json")), archive)
    except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError, EOFError, RuntimeError) as error:
        raise StorageError(f"{name} is damaged or from a newer tripspan ({error}).") from error
    if not isinstance(value, expected):
        raise StorageError(f"{name} holds a {type(value).__name__}, not a {expected.__name__}.")
    return value
