"""Stable hashes, so that samples and splits depend on a row's values and never on its place."""

import zlib

import numpy as np


def _mix(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, in place."""
    bits ^= bits >> np.uint64(30)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits


def hash_columns(*columns: np.ndarray) -> np.ndarray:
    """One int64 per row of integer columns."""
    bits = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        bits += np.uint64(0x9E3779B97F4A7C15)
        bits ^= column.astype(np.int64, copy=False).view(np.uint64)
        _mix(bits)
    return bits.view(np.int64)


def uniform(ids: np.ndarray, purpose: str, seed: int = 0) -> np.ndarray:
    """A number in [0, 1) per id, independent between purposes and between seeds."""
    salt = np.full(len(ids), zlib.crc32(f"{purpose}:{seed}".encode()))
    return (hash_columns(ids, salt).view(np.uint64) >> np.uint64(11)) * 2.0**-53
