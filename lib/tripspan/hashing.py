"""Stable hashes, so that samples and splits depend on a row's values and never on its place."""

import zlib

import numpy as np

_XXHASH_PRIMES = np.array(
    [0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5], np.uint64
)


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


def xxhash64(*columns: np.ndarray) -> np.ndarray:
    """What Spark's function of this name gives for columns of longs or doubles, so that it needs no Python worker."""
    first, second, third, fourth, fifth = _XXHASH_PRIMES
    bits = np.full(len(columns[0]), 42, np.uint64)
    for column in columns:
        bits += fifth + np.uint64(8)
        bits ^= _rotated(np.ascontiguousarray(column).view(np.uint64) * second, 31) * first
        bits = _rotated(bits, 27) * first + fourth
        for shift, factor in ((33, second), (29, third), (32, np.uint64(1))):
            bits = (bits ^ bits >> np.uint64(shift)) * factor
    return bits.view(np.int64)


def _rotated(bits: np.ndarray, places: int) -> np.ndarray:
    return bits << np.uint64(places) | bits >> np.uint64(64 - places)
