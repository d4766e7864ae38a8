"""One split of an annotated dataset, as a source of samples for MMEngine's data loader."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose
from mmyolo.registry import DATASETS

from mmagri.annotations.snapshot import load_snapshot
from mmagri.core.threads import map_in_threads
from mmagri.datasets.sampler import MIN_LABELED_FRACTION, SampleKey
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.structures.instances import Instances

type Sample = dict[str, Any]
"""The dict that MMCV's transforms exchange. Besides MMDetection's ``img``, ``img_id``, ``img_path``, ``img_shape`` and
``ori_shape``, it has these keys:

- ``targets``: as in :class:`SampleKey`.
- ``instances``: the :class:`Instances`, with float32 boxes in pixels of ``img`` (before loading, of the image file).
- ``unlabeled``: (C,) bool, the classes that the image's source never labeled. Only images with equal values are mixed.
- ``rng``: the NumPy generator from which every transform draws.
- ``epoch`` (zero-based) and ``dataset``.
"""


@DATASETS.register_module(name='LabelledDataset')
class WindowDataset(torch.utils.data.Dataset):
    """A dataset whose samples are whole images, or windows around the ``targets`` of a :class:`SampleKey`.

    A sample depends only on its key, so it is independent of resumes and of the number of workers.

    Args:
        snapshot: Path of the run's ``labels.json``.
        split: ``train``, ``val`` or ``test``.
        pipeline: Configs of the per-sample transforms.
        tile_size: The number of image pixels along an edge of the network input; None for whole images.
        polygons: Keep the polygons, from which the box of a rotated or truncated object is computed.
        lazy_init: Do not read ``snapshot`` yet. MMDetection's ``init_detector`` sets this.

    Attributes:
        excluded_indices: Indices of the images that are never sampled; see :meth:`exclude_images`.
    """

    def __init__(
        self,
        snapshot: str,
        split: str,
        pipeline: Sequence[dict],
        tile_size: int | None = None,
        polygons: bool = False,
        lazy_init: bool = False,
    ) -> None:
        self.keep_polygons = polygons
        self.snapshot_path, self.split, self.tile_size = Path(snapshot), split, tile_size
        self.pipeline = Compose(pipeline)
        self.metainfo = {} if lazy_init else {'classes': self.annotations.classes}
        self.excluded_indices: list[int] = []
        self._cached_paths: set[Path] = set()

    @cached_property
    def annotations(self) -> Dataset:
        """The annotations of all splits."""
        return load_snapshot(self.snapshot_path)

    @cached_property
    def images(self) -> tuple[AnnotatedImage, ...]:
        """The images of ``split``, followed by any pseudo-labeled images."""
        return self.annotations.get_split(self.split)

    @cached_property
    def labeled_image_count(self) -> int:
        """The number of images in ``split``."""
        return len(self.annotations.get_split(self.split))

    def set_pseudo_labeled_images(self, images: Sequence[AnnotatedImage]) -> None:
        """Replace the images that follow those of ``split``. The sampler must then index the images again."""
        self.images = (*self.annotations.get_split(self.split), *images)
        vars(self).pop('_indices_by_unlabeled_classes', None)

    def exclude_images(self, indices: Iterable[int]) -> None:
        """Replace ``excluded_indices``. The sampler must then index the images again."""
        self.excluded_indices = list(indices)
        vars(self).pop('_indices_by_unlabeled_classes', None)

    @cached_property
    def _indices_by_unlabeled_classes(self) -> dict[tuple[str, ...], list[int]]:
        indices = defaultdict(list)
        for index in np.delete(np.arange(len(self)), self.excluded_indices).tolist():
            indices[self.images[index].unlabeled_classes].append(index)
        return indices

    def draw_mixing_index(self, index: int, rng: np.random.Generator) -> int:
        """Draw the index of an image in which the same classes are labeled as in image ``index``."""
        indices = self._indices_by_unlabeled_classes[self.images[index].unlabeled_classes]
        # Pseudo-labeled images come last, and may outnumber the labeled ones many times.
        labeled_count = bisect_left(indices, self.labeled_image_count)
        if 0 < labeled_count < MIN_LABELED_FRACTION * len(indices):
            is_labeled = rng.random() < MIN_LABELED_FRACTION
            return indices[rng.integers(*(0, labeled_count) if is_labeled else (labeled_count, len(indices)))]
        return indices[rng.integers(len(indices))]

    def __len__(self) -> int:
        return len(self.images)

    def create_sample(self, index: int, rng: np.random.Generator, epoch: int) -> Sample:
        """Return the pipeline's input for image ``index``, without its ignored boxes and its keypoints.

        Args:
            index: Index into ``images``.
            rng: The generator for all transforms.
            epoch: The zero-based epoch.
        """
        image = self.images[index]
        polygons = image.instances.polygons if self.keep_polygons else None
        return dict(
            img_id=index,
            img_path=str(image.path),
            ori_shape=(image.height, image.width),
            targets=None,
            unlabeled=~image.get_labeled_mask(self.annotations.classes),
            instances=Instances(image.boxes_xyxy, image.labels, image.ignored, polygons)[~image.ignored],
            rng=rng,
            epoch=epoch,
            dataset=self,
        )

    @property
    def _load_transform(self) -> Any:
        """The pipeline's first transform, or the one with which a ``StockPipeline`` loads its images."""
        first_transform = next(iter(self.pipeline.transforms), None)
        return getattr(first_transform, 'load', first_transform)

    def cache_images(self, indices: Iterable[int]) -> None:
        """Decode the images ``indices`` into the image cache, in parallel, if the pipeline reads from it."""
        index_by_path = {
            path: index for index in indices if (path := self.images[index].path) not in self._cached_paths
        }
        if len(index_by_path) > 1 and hasattr(self._load_transform, 'cache_image'):
            samples = [self.create_sample(index, np.random.default_rng(0), 0) for index in index_by_path.values()]
            map_in_threads(self._load_transform.cache_image, samples, None)
            self._cached_paths.update(index_by_path)

    def evict_images(self, indices: Iterable[int]) -> None:
        """Delete the cache entries of the images ``indices``."""
        for index in indices:
            self._load_transform.evict_image(self.images[index])
            self._cached_paths.discard(self.images[index].path)

    def __getitems__(self, keys: Sequence[int | SampleKey]) -> list[Any]:
        """Return the samples of a batch. The data loader calls this."""
        if torch.utils.data.get_worker_info() is None:  # workers already decode in parallel
            self.cache_images(index for key in keys for index in _list_image_indices(key))
        return [self[key] for key in keys]

    def __getitem__(self, key: int | SampleKey) -> Any:
        index, seed, epoch, position, targets = SampleKey(key, 0, 0, key) if isinstance(key, int) else key
        sample = self.create_sample(index, np.random.default_rng([seed, epoch, position, 1]), epoch)
        return self.pipeline(sample | dict(targets=targets))


def _list_image_indices(key: int | SampleKey) -> list[int]:
    if isinstance(key, int):
        return [key]
    return [key.image_index] if key.targets is None else key.targets[:, 0].astype(int).tolist()
