"""Exact and near duplicates, flips and rotations included, without comparing every pair."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slideseek.tasks.curation.image_facts import Facts
from slideseek.tasks.curation.records import Partitions, Record, short_hash

_MOST_DIFFERENT_BITS = 36  # of 256; unrelated images differ in about 128
_BANDS, _BAND_BITS = 11, 23
_CANDIDATES = 4  # from each band's bucket, earliest first
_BAND_ORDER = np.random.default_rng(0).permutation(np.arange(1, 256))[: _BANDS * _BAND_BITS].reshape(_BANDS, _BAND_BITS)
_PRECEDENCE = {"test": 0, "validation": 1}


def _orientations(signs: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """A flip negates the odd frequencies along its axis, and a transposition swaps the axes."""
    odd = (np.arange(16) % 2).astype(np.uint8)
    for square in (signs.reshape(-1, 16, 16), signs.reshape(-1, 16, 16).transpose(0, 2, 1)):
        for down in (0, odd[:, None]):
            for across in (0, odd):
                yield (square ^ down ^ across).reshape(-1, 256)


def _band_keys(signs: NDArray[Any], band: NDArray[Any]) -> NDArray[Any]:
    keys: NDArray[Any] = signs[:, band].astype(np.int32) @ (1 << np.arange(_BAND_BITS, dtype=np.int32))
    return keys


def earliest_matches(facts: list[Facts]) -> NDArray[Any]:
    """Return for each image the index of the first that looks the same, which may be its own.

    Only images that agree on a whole band of bits are compared.
    """
    first_with = {fact.digest: number for number, fact in reversed(list(enumerate(facts)))}
    earliest = np.array([first_with[fact.digest] for fact in facts], int)
    packed = np.frombuffer(b"".join(fact.signs for fact in facts), np.uint8).reshape(-1, 32)
    signs = np.unpackbits(packed, axis=1)
    buckets = []
    for band in _BAND_ORDER:
        keys = _band_keys(signs, band)
        order = np.argsort(keys, kind="stable")
        buckets.append((band, order, keys[order]))
    for turned in _orientations(signs):
        turned_packed = np.packbits(turned, axis=1)
        for band, order, ordered in buckets:
            keys = _band_keys(turned, band)
            start = np.searchsorted(ordered, keys)
            for offset in range(_CANDIDATES):
                place = np.minimum(start + offset, len(order) - 1)
                mine = np.flatnonzero((ordered[place] == keys) & (order[place] < earliest))
                theirs = order[place[mine]]
                close = np.bitwise_count(turned_packed[mine] ^ packed[theirs]).sum(axis=1) <= _MOST_DIFFERENT_BITS
                earliest[mine[close]] = theirs[close]
    while not np.array_equal(earliest, earliest[earliest]):
        earliest = earliest[earliest]
    return earliest


def reject_duplicates(partitions: Partitions, facts: dict[str, Facts], benchmark: list[str]) -> dict[str, str]:
    """Return each image's original. One file may have several records, if they say different things about it."""
    # A benchmark's images come first, then held-out ones, so that it is always the training copy that goes.
    rank = dict.fromkeys(benchmark, -1)
    for images, split in partitions.kept("images", "split"):
        for image in images:
            rank[image] = min(rank.get(image, 2), _PRECEDENCE.get(split, 2))
    paths = sorted(rank, key=rank.__getitem__)
    matches = earliest_matches([facts[path] for path in paths]).tolist() if paths else []
    original = {path: paths[match] for path, match in zip(paths, matches, strict=True)}
    seen: set[str] = set()

    def judge(records: list[Record]) -> None:
        for record in records:
            content = short_hash(
                record.images, " ".join(f"{record.question} {record.text} {record.label}".casefold().split())
            )
            if any(rank[original[image]] < 0 for image in record.images):
                record.reject("duplicates", "it matches an image of an excluded benchmark")
            elif record.images and all(original[image] != image for image in record.images):
                exact = all(facts[original[image]].digest == facts[image].digest for image in record.images)
                record.reject("duplicates", f"its image is {'an exact' if exact else 'a near'} duplicate")
            elif content in seen:
                record.reject("duplicates", "the record is repeated")
            seen.add(content)

    partitions.update("Finding duplicates", judge)
    return original
