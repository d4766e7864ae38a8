"""The training samplers."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from mmengine.dist import get_dist_info
from mmyolo.registry import DATA_SAMPLERS
from torch.utils.data import Sampler

_MIN_CELL_TO_OBJECT_RATIO = 1.25
_EMPTY_IMAGE_WEIGHT = 0.01  # in a subset; the images with boxes also have background
_MAX_CLASS_WEIGHT = 50  # keeps a class of three boxes from filling the batches
# Decoding a pixel costs about 1/25 of training on one, so this limits decoding to a fifth of the time on a CPU.
_MAX_DECODED_PER_TRAINED_PIXEL = 5
MIN_LABELED_FRACTION = 1 / 3  # of the samples, beside those of pseudo-labeled images


class SampleKey(NamedTuple):
    """An image index, the three values that seed the sample's random generator, and the points that it shows.

    ``targets`` is (K, 3): an image index and x, y in that image's pixels. None selects the whole image.
    """

    image_index: int
    seed: int
    epoch: int
    position: int
    targets: np.ndarray | None = None


def _draw_systematic(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw ``count`` shuffled indices, each within one of its expected number of times."""
    cumulative = np.cumsum(weights, dtype=np.float64)
    thresholds = (np.arange(count) + rng.random()) / max(count, 1) * cumulative[-1]
    return rng.permutation(np.minimum(np.searchsorted(cumulative, thresholds, side='right'), len(weights) - 1))


def _compute_class_weights(counts: np.ndarray, balance: float) -> np.ndarray:
    """Return ``(counts.max() / counts) ** balance``, limited to ``_MAX_CLASS_WEIGHT``."""
    return np.minimum((max(counts.max(), 1) / np.maximum(counts, 1)) ** balance, _MAX_CLASS_WEIGHT)


@DATA_SAMPLERS.register_module()
class EpochSampler(Sampler[SampleKey]):
    """Shuffle the dataset in each epoch, and shard it over the processes.

    The last batch is filled from the start of the permutation, because a batch of one or two images corrupts
    BatchNorm's statistics.

    Args:
        dataset: The training dataset.
        batch_size: Images per step, summed over all processes.
        seed: The run's seed.
        repeats: The mean number of samples per image in an epoch.
        balance: An image is drawn in proportion to the inverse frequency of its rarest class, to this power.

    Attributes:
        labeled_image_count: Pseudo-labeled images follow that many labeled ones, and do not lengthen an epoch.
        epoch_scale: The configured epochs per actual epoch. A time budget raises it, so that the transforms of the
            last epochs are those of the configured run.
    """

    def __init__(self, dataset: Any, batch_size: int, seed: int, repeats: int = 1, balance: float = 0) -> None:
        self.dataset, self.seed, self.repeats, self.balance, self.epoch = dataset, seed, repeats, balance, 0
        self.batch_size, self.labeled_image_count, self.epoch_scale = batch_size, len(dataset), 1.0
        self.sample_count = -(-len(dataset) * repeats // batch_size) * batch_size
        self.rank, self.world_size = get_dist_info()

    def set_epoch(self, epoch: int) -> None:
        """Select the samples of ``epoch``. MMEngine calls this before each epoch."""
        self.epoch = epoch

    def index_images(self) -> None:
        """Update what depends on the dataset's images, after they have changed."""

    def get_pool(self) -> np.ndarray:
        """Return the indices of the images that the current epoch draws from."""
        return np.delete(np.arange(len(self.dataset)), self.dataset.excluded_indices)

    def shuffle_pool(self) -> np.ndarray:
        """Return the pool in an order of which every prefix is a random sample that favors boxes and rare classes.

        It does not depend on the seed, so that runs share their cached images.
        """
        is_empty = [image.ignored.all() for image in self.dataset.images]
        weights = np.where(is_empty, _EMPTY_IMAGE_WEIGHT, 1) * self._compute_image_weights()
        keys, pool = np.random.default_rng(0).exponential(size=len(weights)) / weights, self.get_pool()
        return pool[np.argsort(keys[pool])]

    def __len__(self) -> int:
        return self.sample_count // self.world_size

    def __iter__(self) -> Iterator[SampleKey]:
        rng, pool = np.random.default_rng([self.seed, self.epoch]), self.get_pool()
        if self.balance or len(self.dataset) > self.labeled_image_count:
            weights = self._limit_pseudo_labels(self._compute_image_weights()[pool], pool)
            indices = pool[_draw_systematic(weights, self.sample_count, rng)]
        else:
            indices = np.concatenate([rng.permutation(pool) for _ in range(self.repeats)])
        for position in range(self.rank, self.sample_count, self.world_size):
            yield self._create_key(int(indices[position % len(indices)]), position)

    def _create_key(self, image_index: int, position: int, targets: np.ndarray | None = None) -> SampleKey:
        return SampleKey(image_index, self.seed, round((self.epoch + 1) * self.epoch_scale) - 1, position, targets)

    def _limit_pseudo_labels(self, weights: np.ndarray, image_indices: np.ndarray) -> np.ndarray:
        """Scale down the ``weights`` in pseudo-labeled images, so that the labeled ones keep a third of the total."""
        is_labeled = image_indices < self.labeled_image_count
        max_weight, weight = (1 / MIN_LABELED_FRACTION - 1) * weights[is_labeled].sum(), weights[~is_labeled].sum()
        return np.where(is_labeled, weights, weights * (max_weight / weight)) if 0 < max_weight < weight else weights

    def _compute_image_weights(self) -> np.ndarray:
        labels = [np.unique(image.labels[~image.ignored]) for image in self.dataset.images]
        class_weights = _compute_class_weights(np.bincount(np.concatenate(labels), minlength=1), self.balance)
        return np.array([class_weights[image_labels].max(initial=1) for image_labels in labels])


@DATA_SAMPLERS.register_module()
class WindowSampler(EpochSampler):
    """Choose the points that the windows of each sample show: objects, background and hard negatives.

    A sample is a grid of windows, so that sparse objects do not cost a whole input each. Its targets are of similar
    size, and its grid is the finest whose cells hold them. The same classes are labeled in all of its images.

    Args:
        dataset: The training dataset, which has a ``tile_size``.
        batch_size: Samples per step, summed over all processes.
        seed: The run's seed.
        repeats: The number of samples per image in an epoch.
        balance: An object is drawn in proportion to the inverse frequency of its class, to this power.
        grid: The maximum number of windows along an edge of a sample.
        background: The fraction of windows at uniformly distributed positions.
        hard_negatives: The fraction of windows at one of ``false_positives``.
        cached_count: The number of images that fit in the image cache; None for all. An epoch draws from that many,
            and each epoch replaces some of them. Labeled images are not replaced if they are at most half of those.

    Attributes:
        false_positives: (N, 4) image index, x, y and score. ``HardNegativeHook`` sets them between epochs.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        seed: int,
        repeats: int = 1,
        balance: float = 0,
        grid: int = 1,
        background: float = 0,
        hard_negatives: float = 0,
        cached_count: int | None = None,
    ) -> None:
        super().__init__(dataset, batch_size, seed, repeats, balance)
        self.max_grid, self.background, self.hard_negatives = grid, background, hard_negatives
        self.false_positives, self.cached_count = np.zeros((0, 4)), cached_count
        self.index_images()

    def index_images(self) -> None:
        images, tile_size = self.dataset.images, self.dataset.tile_size
        self._image_sizes_xy = np.array([(image.width, image.height) for image in images])
        self._label_sets = np.unique([repr(image.unlabeled_classes) for image in images], return_inverse=True)[1]
        boxes = np.concatenate([image.boxes_xyxy[~image.ignored] for image in images])
        labels = np.concatenate([image.labels[~image.ignored] for image in images])
        image_indices = np.repeat(np.arange(len(images)), [np.count_nonzero(~image.ignored) for image in images])
        self._objects = np.column_stack([image_indices, (boxes[:, :2] + boxes[:, 2:]) / 2])
        self._object_weights = _compute_class_weights(np.bincount(labels, minlength=1), self.balance)[labels]
        cell_sizes = _MIN_CELL_TO_OBJECT_RATIO * (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
        self._object_grids = np.clip(tile_size // cell_sizes, 1, self.max_grid).astype(int)

        order = np.random.default_rng(self.seed).permutation(super().get_pool())
        capacity = min(self.cached_count or len(order), len(order))
        is_labeled = order < self.labeled_image_count
        is_pinned = is_labeled & (np.count_nonzero(is_labeled) <= capacity // 2 and capacity < len(order))
        self._pinned_indices, self._pool_order = order[is_pinned], order[~is_pinned]
        self._pool_size = capacity - len(self._pinned_indices)
        decoded_pixels = _MAX_DECODED_PER_TRAINED_PIXEL * self.sample_count * tile_size**2
        self._pool_shift = int(np.clip(decoded_pixels // self._image_sizes_xy.prod(axis=1).mean(), 1, self._pool_size))
        has_changed = len(images) > self.labeled_image_count  # then any image may be in the cache
        self._previous_pool = np.arange(len(images)) if has_changed else self.get_pool()

    def get_pool(self) -> np.ndarray:
        positions = self.epoch * self._pool_shift + np.arange(self._pool_size)
        return np.concatenate([self._pinned_indices, self._pool_order.take(positions, mode='wrap')])

    def __iter__(self) -> Iterator[SampleKey]:
        rng, pool = np.random.default_rng([self.seed, self.epoch]), self.get_pool()
        self.dataset.evict_images(np.setdiff1d(self._previous_pool, pool))
        self._previous_pool = pool
        # A group's last sample may be incomplete, so draw one extra sample for each group.
        groups = list(product(range(1, self.max_grid + 1), range(self._label_sets.max() + 1)))
        targets, grids = self._draw_targets(pool, (self.sample_count + len(groups)) * self.max_grid**2, rng)
        label_sets = self._label_sets[targets[:, 0].astype(int)]
        samples: list[np.ndarray] = []
        for grid, label_set in groups:
            group = targets[(grids == grid) & (label_sets == label_set)]
            samples.extend(group[: len(group) - len(group) % grid**2].reshape(-1, grid**2, 3))
        order = rng.permutation(len(samples))
        for position in range(self.rank, self.sample_count, self.world_size):
            sample_targets = samples[order[position]]
            yield self._create_key(int(sample_targets[0, 0]), position, sample_targets)

    def _draw_targets(self, pool: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return (count, 3) targets in the images ``pool``, and the (count,) grid size of each."""
        image_sizes = self._image_sizes_xy
        areas = self._limit_pseudo_labels(image_sizes[pool].prod(axis=1), pool)
        image_indices = pool[_draw_systematic(areas, count, rng)]
        targets = np.column_stack([image_indices, rng.random((count, 2)) * image_sizes[image_indices]])
        grids, source = np.full(count, self.max_grid), rng.random(count)

        if (weights := self._object_weights * np.isin(self._objects[:, 0], pool)).any():
            object_indices = _draw_systematic(self._limit_pseudo_labels(weights, self._objects[:, 0]), count, rng)
            is_object = source >= self.background + self.hard_negatives
            targets[is_object], grids = self._objects[object_indices[is_object]], self._object_grids[object_indices]
        if (weights := self.false_positives[:, 3] * np.isin(self.false_positives[:, 0], pool)).any():
            is_hard = source < self.hard_negatives
            targets[is_hard] = self.false_positives[_draw_systematic(weights, int(is_hard.sum()), rng), :3]
        return targets, grids
