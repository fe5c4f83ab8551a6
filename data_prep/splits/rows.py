"""All of a set's images in one sequence, from which they can be put into splits anew."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from data_prep.images.scratch import Scratch, as_stored, chunks
from data_prep.job import Job, RawSet, Samples
from data_prep.splits.confirm import Confirm
from data_prep.splits.copies import by_first_index, copy_groups, merged_groups
from data_prep.splits.originals import originals_agree

TRAIN, TEST, UNLABELED, LEFT_OUT = range(4)


@dataclass(frozen=True)
class Rows:
    """Each array has an entry for each image of train, then of test, then of unlabeled."""

    raw: RawSet
    places: np.ndarray
    labels: np.ndarray
    paths: np.ndarray
    given: np.ndarray
    """The groups that the files or the user gave."""
    copies: np.ndarray
    """The groups of copies."""
    late: tuple[int, ...] = ()
    """Images that had no label in the files. They end `train`, in this order."""

    @classmethod
    def of(cls, job: Job, raw: RawSet, find_copies: bool, agree: Confirm | None = None) -> "Rows":
        """`raw` numbers its groups across all splits. An image without one is its own.

        `agree` has the last word on near copies, in place of their files.
        """
        parts = list(raw.splits.values())
        sizes = [len(x.labels) if x else 0 for x in (raw.train, raw.test, raw.unlabeled)]
        places = np.repeat([TRAIN, TEST, UNLABELED], sizes)
        index = np.arange(len(places))
        given = np.concatenate([_or(x.groups, x, -1) for x in parts])
        paths = np.concatenate([_or(x.paths, x, None) for x in parts])

        def images() -> Iterator[np.ndarray]:
            done = 0
            for chunk in (chunk for samples in parts for chunk in chunks(samples.images)):
                yield chunk
                job.progress("Finding copies", done := done + len(chunk), len(index))

        return cls(
            raw,
            places,
            np.concatenate([x.labels for x in parts]),
            paths,
            np.where(given < 0, -1 - index, given),
            copy_groups(images(), agree or originals_agree(job, paths), job.scratch)
            if find_copies
            else index,
        )

    @cached_property
    def groups(self) -> np.ndarray:
        return merged_groups(self.given, self.copies)

    @property
    def names(self) -> np.ndarray:
        """Each image's class, or an empty string."""
        return np.array([*self.raw.classes, ""], object)[self.labels]

    def relabelled(self, found: dict[int, str], new: Sequence[str]) -> "Rows":
        """Gives rows those labels, which moves unlabeled images to `train`.

        The `new` classes follow the old ones. A class that has lost its last image goes.
        """
        before, names = self.names, self.names
        names[list(found)] = list(found.values())
        lost = set(before) - set(names)
        classes = (*(name for name in self.raw.classes if name not in lost), *new)
        number = {"": -1} | {name: label for label, name in enumerate(classes)}
        labels = np.array([number[name] for name in names])
        stays = np.isin(self.places, (TEST, LEFT_OUT))
        return replace(
            self,
            raw=replace(self.raw, classes=classes),
            labels=labels,
            places=np.select([stays, labels >= 0], [self.places, TRAIN], UNLABELED),
            late=tuple(row for row in found if not (before[row] or stays[row])),
        )

    def split(self, job: Job, places: np.ndarray) -> RawSet:
        """The set with each image in its new place, and the groups numbered as they are stored."""
        train, test, unlabeled = (np.flatnonzero(places == x) for x in (TRAIN, TEST, UNLABELED))
        train = np.concatenate([train[~np.isin(train, self.late)], np.array(self.late, int)])
        numbers = by_first_index(self.groups[np.concatenate([train, unlabeled])])
        parts = *np.split(numbers, [len(train)]), by_first_index(self.groups[test])
        samples = []
        for rows, groups in zip((train, unlabeled, test), parts, strict=True):
            # Without groups, a split keeps the digest that it has without a search for copies.
            has_groups = (self.given[rows] >= 0).any() or len(np.unique(groups)) < len(rows)
            if rows is test:  # Groups of one image are worth knowing too.
                has_groups = has_groups or (self.copies != np.arange(len(places))).any()
            paths = None if self.raw.train.paths is None else self.paths[rows]
            columns = self.labels[rows], groups if has_groups else None, paths
            samples.append(Samples(self._images(job, rows), *columns) if len(rows) else None)
        assert samples[0] is not None
        return RawSet(self.raw.classes, samples[0], samples[2], samples[1])

    def _images(self, job: Job, rows: np.ndarray) -> Scratch:
        """They are copied only where they come from several splits."""
        parts, start = [], 0
        for samples in self.raw.splits.values():
            end = start + len(samples.labels)
            if len(own := rows[(rows >= start) & (rows < end)] - start):
                parts.append(samples.images.select(own))
            start = end
        if len(parts) == 1:
            return parts[0]
        each = (image for part in parts for image in as_stored(part))
        batches = (([x] if isinstance(x, bytes) else x[None], rows[:0]) for x in each)
        return job.collect("Joining", batches, len(rows)).images


def _or(column: np.ndarray | None, samples: Samples, missing: int | None) -> np.ndarray:
    return np.full(len(samples.labels), missing) if column is None else column
