"""model/: a manifest with the format version and a checksum per file, and the fitted parts as data."""

import hashlib
import json
from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import tripspan
from tripspan.errors import StorageError
from tripspan.saving import from_bytes, to_bytes
from tripspan.storage import Location

FORMAT = 1
MANIFEST = "manifest.json"
# A larger part reaches the workers by its path: Spark Connect caps the size of a closure.
_TRAVEL_BYTES = 16 * 2**20
_KEPT_PARTS = 6
_decoded: OrderedDict[str, Any] = OrderedDict()


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read(file: Location, checksum: str) -> bytes:
    try:
        content = file.read()
    except FileNotFoundError:
        raise StorageError(f"The model is damaged: {file} is missing. Restore it, or train again.") from None
    if _checksum(content) != checksum:
        raise StorageError(f"The model is damaged: {file} is not as it was saved. Restore it, or train again.")
    return content


@dataclass(frozen=True)
class Part:
    """One saved object. It can go to Spark workers, and each process decodes it once."""

    file: Location
    checksum: str
    content: bytes | None

    @classmethod
    def save(cls, value: Any, file: Location) -> "Part":
        content = to_bytes(value)
        file.parent.make_folder()
        file.write(content)
        return cls(file, _checksum(content), content)

    @classmethod
    def open(cls, file: Location) -> "Part":
        content = file.read()
        return cls(file, _checksum(content), content)

    def __reduce__(self) -> tuple[Any, ...]:
        travels = self.content is not None and len(self.content) <= _TRAVEL_BYTES
        return Part, (self.file, self.checksum, self.content if travels else None)

    @cached_property
    def value(self) -> Any:
        if self.checksum not in _decoded:
            import tripspan.pipeline.scorer  # noqa: F401  (registers every class that a model can hold)

            content = self.content or _read(self.file, self.checksum)
            _decoded[self.checksum] = from_bytes(content, object, str(self.file))
            if len(_decoded) > _KEPT_PARTS:
                _decoded.popitem(last=False)
        return _decoded[self.checksum]


def seal(folder: Location) -> None:
    """Write the manifest of a model whose files are all there."""
    files = [file for file in folder.children(recursive=True) if not file.is_folder() and not file.name.startswith(".")]
    checksums = {file.address.removeprefix(f"{folder}/"): _checksum(file.read()) for file in files}
    manifest = {"format": FORMAT, "tripspan": tripspan.__version__, "files": checksums}
    (folder / MANIFEST).write(json.dumps(manifest, indent=1).encode())


def open_parts(folder: Location) -> dict[str, Part]:
    """Check every file, and return the saved objects by their paths without `.zip`."""
    try:
        manifest = json.loads((folder / MANIFEST).read())
        if manifest["format"] != FORMAT:
            raise StorageError(
                f"The model in {folder} has format {manifest['format']}, and this tripspan reads format {FORMAT}. "
                "A newer tripspan wrote it: upgrade."
            )
        files = {str(name): checksum for name, checksum in manifest["files"].items()}
    except (FileNotFoundError, NotADirectoryError):
        problem = f"is damaged: {MANIFEST} is missing" if folder.is_folder() else "does not exist"
        raise StorageError(f"The model {folder} {problem}. Make one with `tripspan run`.") from None
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError):
        raise StorageError(f"The model is damaged: {folder / MANIFEST} cannot be read.") from None
    parts = {}
    for name, checksum in files.items():
        if ".." in name.split("/"):
            raise StorageError(f"The model is damaged: {folder / MANIFEST} names a file outside it.")
        content = _read(folder / name, checksum)
        if name.endswith(".zip"):
            parts[name.removesuffix(".zip")] = Part(folder / name, checksum, content)
    return parts
