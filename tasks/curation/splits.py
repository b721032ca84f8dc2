"""Splits by patient or group, never by image."""

from slideseek.configs.curation import CurateSettings
from slideseek.tasks.curation.records import Partitions, Record, chance

_MOST_HELD_OUT_FIRST = ("test", "validation", "train", "")


def assign_splits(partitions: Partitions, original: dict[str, str], settings: CurateSettings) -> None:
    """Groups that share an image become one.

    Where a source's own splits cut through a group, the most held-out wins.
    """
    parent: dict[str, str] = {}

    def root(group: str) -> str:
        while group in parent:
            parent[group] = parent.get(parent[group], parent[group])
            group = parent[group]
        return group

    owner: dict[str, str] = {}
    for group, images in partitions.kept("group", "images"):
        for image in images:
            first, second = sorted((root(group), root(owner.setdefault(original[image], group))))
            if first != second:
                parent[second] = first
    given: dict[str, str] = {}
    for group, split in partitions.kept("group", "split"):
        if split:
            given[root(group)] = min(split, given.get(root(group), ""), key=_MOST_HELD_OUT_FIRST.index)

    def assign(records: list[Record]) -> None:
        for record in records:
            record.group = root(record.group)
            split, draw = given.get(record.group, ""), chance(settings.seed, "split", record.group)
            if not split and draw >= 1 - settings.test_share:
                split = "test"
            record.split = (
                split
                if split in ("test", "validation")
                else "validation"
                if draw < settings.validation_share
                else "train"
            )

    partitions.update("Splitting", assign)
