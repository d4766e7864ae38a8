"""The dataset type that every label reader returns and that validation, training and scoring take."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mmagri.core.errors import DataError
from mmagri.structures.classes import ClassSelection, normalize_class_name
from mmagri.structures.instances import Instances


@dataclass(frozen=True, eq=False)
class AnnotatedImage:
    """An image file and its annotated objects.

    Attributes:
        path: Absolute path of the image file.
        name: Path within the dataset, with forward slashes. It is unique and does not change when the dataset moves.
        width: Width of the EXIF-oriented image, in pixels.
        height: Height of the EXIF-oriented image, in pixels.
        instances: Objects, in pixels of the EXIF-oriented image. Boxes are float32, clipped to the image and of
            positive area. Polygons and keypoints are not clipped.
        split: ``train``, ``val`` or ``test``; None in a dataset that has no split.
        unlabeled_classes: The names of the classes that nobody looked for in this image. It has no box of them but may
            show them, so they are neither background in training nor false positives in scoring.
        origin: For an image of a merged dataset, the name of its source followed by its ``name`` there.
        is_model_labeled: Whether its label file marks its boxes as a model's, with no correction by a person.
    """

    path: Path
    name: str
    width: int
    height: int
    instances: Instances
    split: str | None = None
    unlabeled_classes: tuple[str, ...] = ()
    origin: str | None = None
    is_model_labeled: bool = False

    def get_labeled_mask(self, classes: Sequence[str]) -> np.ndarray:
        """Return a (C,) mask of the ``classes``, a dataset's or a model's, that are not in ``unlabeled_classes``."""
        if not self.unlabeled_classes:
            return np.ones(len(classes), bool)
        unlabeled_keys = set(map(normalize_class_name, self.unlabeled_classes))
        return np.array([normalize_class_name(name) not in unlabeled_keys for name in classes], bool)

    @property
    def boxes_xyxy(self) -> np.ndarray:
        """See :class:`Instances`."""
        return self.instances.boxes_xyxy

    @property
    def labels(self) -> np.ndarray:
        """See :class:`Instances`."""
        return self.instances.labels

    @property
    def ignored(self) -> np.ndarray:
        """See :class:`Instances`."""
        return self.instances.ignored


@dataclass(frozen=True)
class Problem:
    """A validation error or warning. The field names and ``kind`` values are stored in snapshots and JSON output.

    Attributes:
        kind: Category, such as ``bad_label``.
        file: File name within the dataset, a split name, or ``.`` for the whole dataset.
        message: Description, printed after ``file``.
        fatal: Whether the problem prevents training and scoring.
    """

    kind: str
    file: str
    message: str
    fatal: bool = False


@dataclass(frozen=True, eq=False)
class Dataset:
    """Annotated images with their class names. The field names are stored in snapshots.

    Attributes:
        source: The ``--data`` value that reads the dataset again: an absolute path or a synthetic dataset's name.
        format: The label format.
        classes: Class names.
        images: Every image of every split.
        problems: Validation errors and warnings.
        generated: Whether the images are synthetic.
        split_made: Whether mmagri created the split because the source had none.
        leaked_images: Names of held-out images with a near-duplicate in ``train``.
        class_selection: What was applied to the classes of ``source``, and is needed to read the dataset again.
    """

    source: str
    format: str
    classes: tuple[str, ...]
    images: tuple[AnnotatedImage, ...]
    problems: tuple[Problem, ...] = ()
    generated: bool = False
    split_made: bool = False
    leaked_images: tuple[str, ...] = ()
    class_selection: ClassSelection = field(default_factory=ClassSelection)

    @property
    def splits(self) -> tuple[str, ...]:
        """The names of the non-empty splits."""
        split_names = {image.split for image in self.images}
        return tuple(name for name in ('train', 'val', 'test') if name in split_names)

    def count_leaked_images(self, images: Iterable[AnnotatedImage]) -> int:
        """Return how many of ``images`` are in ``leaked_images``."""
        return len({image.name for image in images}.intersection(self.leaked_images))

    def get_split(self, split: str) -> tuple[AnnotatedImage, ...]:
        """Return the images of ``split``, or every image if ``split`` is ``all``."""
        if split != 'all' and split not in self.splits:
            raise DataError(f'{self.source} has no {split!r} split. Choose from: {", ".join((*self.splits, "all"))}.')
        return tuple(image for image in self.images if split in ('all', image.split))
