"""From the inputs that a user names to a list of data files."""

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from tripspan.errors import InputError
from tripspan.storage import Location

_DATA_NAME = re.compile(r".*\.((csv|tsv)(\.gz)?|parquet|parq|pq)|part-[^.]*(\.gz)?", re.IGNORECASE | re.DOTALL)
_WILDCARD = re.compile(r"[*?\[]")
_HIDDEN = ("_", ".", "~$")
# Such a table's folder also holds files whose rows were since deleted or replaced.
_TABLE_LOGS = ("_delta_log", ".hoodie")


def find_files(inputs: Sequence[str]) -> list[Location]:
    """The files that these files, folders, globs and URIs stand for: sorted, each once."""
    if not inputs:
        raise InputError("No input was given. Name a file, a folder, or a month such as yellow:2024-01.")
    found: dict[str, Location] = {}
    for location in sorted(file for text in inputs for file in _expand(text)):
        found.setdefault(os.path.realpath(location.path) if location.is_local else location.address, location)
    return list(found.values())


def _expand(text: str) -> list[Location]:
    if not str(text).strip():
        raise InputError("An input's name is empty.")
    location = Location.of(text)
    try:
        if location.is_folder():
            files = _files_under(location)
            if not files:
                raise InputError(f"{text} holds no data files (.csv, .tsv, .csv.gz or .parquet).")
            return files
        if location.exists():
            return [location]
        if not _WILDCARD.search(location.address):
            raise InputError(f"{text} does not exist.")
        files = _glob(location)
    except OSError as error:
        raise InputError(f"Cannot read {text}: {error}") from error
    if not files:
        raise InputError(f"No file matches {text}.")
    return files


def _visible(folder: Location) -> list[Location]:
    children = folder.children()
    if any(child.name in _TABLE_LOGS for child in children):
        raise InputError(f"{folder} is a Delta or Hudi table, whose files include old rows. Give it as table:NAME.")
    return [child for child in children if not child.name.startswith(_HIDDEN)]


def _files_under(folder: Location) -> list[Location]:
    files = []
    for child in _visible(folder):
        if child.is_folder():
            files += _files_under(child)
        elif _DATA_NAME.fullmatch(child.name):
            files.append(child)
    return files


def _glob(pattern: Location) -> list[Location]:
    parts: list[str] = []
    while _WILDCARD.search(pattern.address) and not pattern.is_folder():
        parts.insert(0, pattern.name)
        pattern = pattern.parent
    files = []
    for match in _matches(pattern, parts):
        if match.is_folder():
            files += _files_under(match)
        elif _DATA_NAME.fullmatch(match.name) or not parts[-1].endswith("*"):  # *.txt says what it wants
            files.append(match)
    return files


def _matches(start: Location, parts: list[str]) -> list[Location]:
    if not parts:
        return [start]
    if not start.is_folder():
        return []
    if parts[0] == "**":
        return _matches(start, parts[1:]) + [match for child in _visible(start) for match in _matches(child, parts)]
    if not _WILDCARD.search(parts[0]):
        return _matches(start / parts[0], parts[1:]) if (start / parts[0]).exists() else []
    children = (child for child in _visible(start) if fnmatchcase(child.name, parts[0]))
    return [match for child in children for match in _matches(child, parts[1:])]
