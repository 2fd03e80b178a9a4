"""A path or URI that the driver, the Python workers and Spark can all open."""

import os
import posixpath
import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from tripspan.errors import StorageError

_URI = re.compile(r"([a-z][a-z0-9+]+://[^/]*)(.*)", re.DOTALL)
_LOCAL = fs.LocalFileSystem()


@lru_cache
def _connect(store: str) -> tuple[fs.FileSystem, str]:
    try:
        # Hadoop and Arrow have different names for S3.
        return fs.FileSystem.from_uri(re.sub(r"^s3[an]:", "s3:", store) + "/")
    except (pa.ArrowException, OSError) as error:
        raise StorageError(f"Cannot reach {store}: {error}") from error


@dataclass(frozen=True, order=True)
class Location:
    """A file or folder: an absolute local path, or a URI on an object store."""

    address: str

    @classmethod
    def of(cls, address: "str | os.PathLike[str] | Location") -> "Location":
        if isinstance(address, Location):
            return address
        text = os.fspath(address)
        if text.startswith("file:"):
            text = unquote(urlsplit(text).path)
        elif text.startswith("dbfs:/"):
            path = "/" + text.removeprefix("dbfs:").lstrip("/")
            text = path if path.startswith("/Volumes/") else f"/dbfs{path}"
        return cls(text.rstrip("/") if _URI.match(text) else os.path.abspath(os.path.expanduser(text)))

    def __str__(self) -> str:
        return self.address

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.address.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return posixpath.basename(self.address)

    @property
    def parent(self) -> "Location":
        return Location(posixpath.dirname(self.address))

    @property
    def is_local(self) -> bool:
        return not _URI.match(self.address)

    @property
    def filesystem(self) -> fs.FileSystem:
        uri = _URI.match(self.address)
        return _connect(uri[1])[0] if uri else _LOCAL

    @property
    def path(self) -> str:
        """The name that `filesystem` knows it by."""
        uri = _URI.match(self.address)
        return _connect(uri[1])[1].rstrip("/") + uri[2] if uri else self.address

    @property
    def for_spark(self) -> str:
        """The name that Spark writes to."""
        if self.address.startswith("/dbfs/"):
            return "dbfs:" + self.address.removeprefix("/dbfs")
        # Without a scheme, a cluster would look on its default file system.
        return f"file:{self.address}" if self.is_local and not self.address.startswith("/Volumes/") else self.address

    @property
    def spark_pattern(self) -> str:
        """The name that Spark reads from: it takes every path for a glob."""
        return re.sub(r"([*?\[\]{}\\])", r"\\\1", self.for_spark)

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def exists(self) -> bool:
        return self.info().type != fs.FileType.NotFound

    def is_folder(self) -> bool:
        return self.info().type == fs.FileType.Directory

    def children(self, recursive: bool = False) -> list["Location"]:
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True, recursive=recursive))
        return sorted(self / posixpath.relpath(info.path, self.path) for info in found)

    def make_folder(self) -> None:
        self.filesystem.create_dir(self.path)

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def create(self) -> pa.NativeFile:
        return self.filesystem.open_output_stream(self.path, compression=None)

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def write(self, content: bytes) -> None:
        with self.create() as file:
            file.write(content)

    def move(self, target: "Location") -> None:
        """Atomic on a local disk. Object stores cannot rename a folder, so its files move one by one."""
        if self.is_local or not self.is_folder():
            self.filesystem.move(self.path, target.path)
            return
        target.make_folder()
        for child in self.children():
            child.move(target / child.name)
        self.delete()

    def delete(self) -> None:
        if self.is_folder():
            self.filesystem.delete_dir(self.path)
        elif self.exists():
            self.filesystem.delete_file(self.path)
