"""The run folder: which stage owns which files, and how a stage's output replaces the last one."""

import hashlib
import json
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from filelock import FileLock, Timeout
from pyarrow import fs

from tripspan.errors import StorageError
from tripspan.storage import Location

OUTPUTS = {
    "clean": ("trips", "rejected"),
    "features": ("features", "samples"),
    "train": ("model",),
    "score": ("predictions",),
    "evaluate": ("metrics.json", "report.html"),
}
STAGES = tuple(OUTPUTS)
Manifest = dict[str, Any]


def fingerprint(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _sizes(root: Location, name: str) -> dict[str, int]:
    """Each file of one output, by its path from `root`."""
    output = root / name
    found = [output.info()]
    if output.is_folder():
        found = output.filesystem.get_file_info(fs.FileSelector(output.path, recursive=True))
    return {info.path.removeprefix(f"{root.path}/"): info.size for info in found if info.is_file}


class RunFolder:
    def __init__(self, root: Location) -> None:
        self.root = root
        self._records = root / ".tripspan"
        self._work = self._records / "work" / uuid.uuid4().hex

    def __truediv__(self, name: str) -> Location:
        return self.root / name

    @property
    def model(self) -> Location:
        """The model, also if a run died between setting it aside and moving its successor in."""
        set_aside = self._records / "replaced" / "model"
        return set_aside if set_aside.exists() and not (self.root / "model").exists() else self.root / "model"

    @property
    def downloads(self) -> Location:
        return self._records / "downloads"

    def holds(self, file: Location) -> bool:
        names = (".tripspan", *(name for outputs in OUTPUTS.values() for name in outputs))
        return any(f"{file}/".startswith(f"{self.root / name}/") for name in names)

    def read_record(self, name: str) -> Any:
        record = self._records / f"{name}.json"
        with suppress(FileNotFoundError, NotADirectoryError, json.JSONDecodeError):
            return json.loads(record.read())
        return None

    def write_record(self, name: str, content: Any) -> None:
        draft = self.scratch() / "record.json"
        draft.write(json.dumps(content, indent=1).encode())
        draft.move(self._records / f"{name}.json")

    def finished(self, stage: str) -> Manifest | None:
        """The stage's manifest, provided that its files are all still there."""
        manifest = self.read_record(stage)
        present = {path: size for name in OUTPUTS[stage] for path, size in _sizes(self.root, name).items()}
        return manifest if manifest and manifest["outputs"].items() <= present.items() else None

    def scratch(self) -> Location:
        """A new empty folder that the workers can reach. It is gone when the run ends."""
        folder = self._work / uuid.uuid4().hex[:8]
        folder.make_folder()
        return folder

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Take the folder for one command, after checking that nothing of the user's is in the way."""
        self._refuse_strangers()
        with ExitStack() as stack:
            try:
                self._records.make_folder()
                if self.root.is_local and not self.root.address.startswith(("/Volumes/", "/dbfs/")):
                    stack.enter_context(FileLock((self._records / "lock").path, timeout=0))
                    self._work.parent.delete()  # left by runs that were killed
                self._work.make_folder()
            except Timeout:
                raise StorageError(f"Another tripspan command is writing to {self.root}. Wait for it to end.") from None
            except OSError as error:
                raise StorageError(f"Cannot write to {self.root}: {error}") from error
            stack.callback(self._discard_work)
            yield

    def commit(self, stage: str, staged: Location, manifest: Manifest, keep_later: bool = False) -> Manifest:
        """Move a stage's whole output into place, drop what was built on the old one, and write the manifest last."""
        files = {path: size for name in OUTPUTS[stage] for path, size in _sizes(staged, name).items()}
        for path in [path for path in files if (staged / path).name.startswith(".")]:
            (staged / path).delete()  # left by a task that died, or a checksum of Hadoop's
            del files[path]
        self._refuse_strangers()
        self.write_record("written", sorted({*self._written(), *files}))
        later = () if keep_later else STAGES[STAGES.index(stage) + 1 :]
        for outdated in (*reversed(later), stage):
            (self._records / f"{outdated}.json").delete()
        for name in (name for outdated in later for name in OUTPUTS[outdated] if name != "model"):
            self._delete_own(self.root, name)
        for name in OUTPUTS[stage]:
            self._replace(name, staged / name)
        manifest = manifest | {"outputs": files}
        self.write_record(stage, manifest)
        return manifest

    def _written(self) -> set[str]:
        return set(self.read_record("written") or ())

    def _refuse_strangers(self) -> None:
        written = self._written()
        for name in (name for outputs in OUTPUTS.values() for name in outputs):
            for path in _sizes(self.root, name).keys() - written:
                # File browsers leave hidden files behind. They stay where they are, and no reader looks at them.
                if not (self.root / path).name.startswith("."):
                    raise StorageError(
                        f"{self.root / path} was not written by tripspan, and a run would replace {name}. "
                        "Move it, or choose another folder."
                    )

    def _delete_own(self, root: Location, name: str) -> None:
        present = _sizes(root, name).keys()
        own = present & self._written()
        for path in [name] if own == present else own:
            (root / path).delete()

    def _replace(self, name: str, new: Location) -> None:
        current, replaced = self.root / name, self._records / "replaced"
        replaced.make_folder()
        if current.exists():
            (replaced / name).delete()
            current.move(replaced / name)
        new.move(current)
        for path in _sizes(replaced, name).keys() - self._written():
            (self.root / path).parent.make_folder()
            (replaced / path).move(self.root / path)
        (replaced / name).delete()

    def _discard_work(self) -> None:
        with suppress(OSError):  # a task of a failed job may still be writing; the next run clears up
            self._work.delete()
