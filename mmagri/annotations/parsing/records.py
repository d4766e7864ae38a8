"""The output of a format reader, before it is validated against the image files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mmagri.annotations.parsing.documents import LabelError, parse_text
from mmagri.annotations.parsing.file_index import FileIndex
from mmagri.annotations.parsing.keypoints import KeypointSchema
from mmagri.annotations.parsing.shapes import Shape
from mmagri.structures.classes import normalize_class_name
from mmagri.structures.dataset import Problem

MAX_BOXES = 100_000
DEFAULT_CLASS_NAME = 'object'  # for label files without any class


class ObjectRecord(NamedTuple):
    """One annotated object. ``class_name`` may be empty, and ``shape`` is None for a point or line."""

    class_name: str
    shape: Shape | None
    ignored: bool


@dataclass
class ImageRecord:
    """The annotations of one image.

    Attributes:
        reference: The image path or name, as written in the labels.
        label_path: The label file, or None if the image has none.
        size: The width and height recorded in the labels.
        split: The split that the labels assign.
        image_path: The image file, once ``reference`` is resolved.
        name: The image name within the dataset, if it differs from the relative path.
        is_normalized: Whether coordinates are fractions of the image size instead of pixels.
        objects: The annotated objects.
        is_model_labeled: See :class:`AnnotatedImage`.
    """

    reference: str
    label_path: Path | None
    size: tuple[int, int] | None = None
    split: str | None = None
    image_path: Path | None = None
    name: str | None = None
    is_normalized: bool = False
    objects: list[ObjectRecord] = field(default_factory=list)
    is_model_labeled: bool = False

    @property
    def boxes_xyxy(self) -> list[tuple[float, float, float, float]]:
        """The boxes of the objects that have a shape."""
        return [shape.box_xyxy for _, shape, _ in self.objects if shape]

    def add_object(self, class_name: Any, shape: Shape | None, ignored: bool = False) -> None:
        """Append an object.

        Args:
            class_name: Name or id. An object without one is reported and skipped.
            shape: Its geometry. None, for a point or line, is reported and skipped.
            ignored: Whether it is a crowd or ``difficult`` object.
        """
        if len(self.objects) >= MAX_BOXES:
            raise LabelError(f'an image has more than {MAX_BOXES:,} boxes, which is the limit. Split it into tiles.')
        self.objects.append(ObjectRecord(parse_text(class_name), shape, ignored))


@dataclass
class ParsedAnnotations:
    """The annotations of one format in a dataset directory.

    Attributes:
        file_index: The files of the dataset.
        records: One for each image that the labels mention.
        class_lists: Each list of class names that the files declare.
        problems: Errors and warnings.
        lists_background: Whether the format also lists background images, so that an omitted image is unlabeled.
        is_complete: Whether ``records`` is the whole dataset, regardless of other images in the directory.
        has_split_lists: Whether list files define the split. Directory names are then ignored, and unlisted images are
            excluded.
        has_exhaustive_records: Whether each record claims to have all objects of its image, so that two must agree.
        unlabeled_images: The images that nobody labeled, which are excluded, with the message that says why.
        keypoint_schemas: The keypoint names and skeleton of each class, by normalized class name.
        location: The line or record being parsed, for error messages.
    """

    file_index: FileIndex
    records: list[ImageRecord] = field(default_factory=list)
    class_lists: list[list[str]] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    lists_background: bool = False
    is_complete: bool = False
    has_split_lists: bool = False
    has_exhaustive_records: bool = False
    unlabeled_images: dict[Path, str] = field(default_factory=dict)
    keypoint_schemas: dict[str, KeypointSchema] = field(default_factory=dict)
    location: str = ''

    def get_keypoint_schema(self, class_name: str) -> KeypointSchema:
        """Return the schema of the class ``class_name``, which is created if it has none."""
        return self.keypoint_schemas.setdefault(normalize_class_name(class_name), KeypointSchema())

    def add_problem(self, kind: str, path: Path, message: str, fatal: bool = False) -> None:
        """Record a :class:`Problem` with the file ``path``."""
        self.problems.append(Problem(kind, self.file_index.get_name(path), message, fatal))

    def report_empty_records(self, tool_name: str) -> None:
        """Report the images without objects, for the tool ``tool_name`` that also exports those nobody opened."""
        for record in self.records:
            if record.image_path and not record.objects:
                message = f'has no shapes. If nobody labeled it, remove it from the {tool_name} project.'
                self.add_problem('no_label', record.image_path, message)

    @contextmanager
    def collect_errors(self, path: Path) -> Iterator[None]:
        """Record an error in parsing ``path`` as a fatal problem, so that all invalid files are reported together."""
        self.location = ''
        try:
            yield
            return
        except LabelError as error:
            message = str(error)
        except KeyError as error:
            message = f'the field {error} is missing. Add it, or export the labels again.'
        except TypeError, ValueError, AttributeError, IndexError, OverflowError, RecursionError:
            message = 'a value has the wrong type or length for this format. Correct it, or export the labels again.'
        self.add_problem('bad_label', path, f'{self.location}: {message}' if self.location else message, fatal=True)

    def add_records(self, records: Sequence[ImageRecord]) -> None:
        """Resolve the image of each of ``records``, and append them. Pass a whole file or directory in one call."""
        batches = defaultdict(list)
        for record in records:
            if record.image_path is None and record.label_path:
                batches[record.label_path.parent, record.split].append((record, record.label_path))
        for (_, split), batch in batches.items():
            matches = self.file_index.resolve_references([(record.reference, path) for record, path in batch], split)
            for (record, label_path), images in zip(batch, matches, strict=True):
                record.image_path = images[0] if images else None
                if len(images) > 1:
                    names = ' or '.join(map(self.file_index.get_name, images[:3]))
                    message = f'{record.reference!r} may be {names}. Rename or move the images that it does not label.'
                    self.add_problem('ambiguous_image', label_path, message, fatal=True)
        self.records += records
