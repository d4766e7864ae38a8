"""The metadata that every checkpoint and export stores. Field names are the stored keys."""

import base64
import math
from dataclasses import asdict, field, fields, replace
from typing import Annotated, Any, Self

from pydantic import AfterValidator, ConfigDict, Field, JsonValue, PositiveFloat, PositiveInt, ValidationError
from pydantic.dataclasses import dataclass

from mmagri.core.errors import ConfigError

METADATA_CONFIG = ConfigDict(extra='forbid', allow_inf_nan=False, defer_build=True)
IMAGE_DESCRIPTOR_BYTES = 93
NO_DETECTION_LIMIT = 2**31 - 1
MIN_TILE_SIZE, MAX_TILE_SIZE = 32, 8192
_MAX_EDGE_PX = 16384  # above any img_size, after rounding up to the stride


def _validate_descriptors(encoded: str) -> str:
    if len(base64.b64decode(encoded, validate=True)) % IMAGE_DESCRIPTOR_BYTES:
        raise ValueError(f'the length must be a multiple of {IMAGE_DESCRIPTOR_BYTES} bytes')
    return encoded


type UnitInterval = Annotated[float, Field(ge=0, le=1)]
type _EdgeLength = Annotated[int, Field(gt=0, le=_MAX_EDGE_PX)]
type EncodedDescriptors = Annotated[str, AfterValidator(_validate_descriptors)]
"""Concatenated image descriptors, in Base64. See :mod:`mmagri.annotations.descriptors`."""


@dataclass(frozen=True, config=METADATA_CONFIG)
class DataSource:
    """A model's training data and its split. Paths and names are stored in :mod:`mmagri.inference.local_metadata`.

    Attributes:
        source: The run's ``--data``, as an absolute path or the name of a synthetic field. None if it is a path on
            another machine.
        format: The annotation format.
        held_out: Only in format version 1, which has no descriptors: the image names of each held-out split.
        train_descriptors: The images that trained the model or its initial weights.
        held_out_descriptors: If the run created its own split, the images of each split other than ``train``.
        class_map: The run's ``--class-map``, if any.
        classes: The run's ``--classes``, if any.
    """

    source: str | None
    format: str
    held_out: dict[str, list[str]] | None = None
    train_descriptors: EncodedDescriptors | None = field(default=None, repr=False)
    held_out_descriptors: dict[str, EncodedDescriptors] | None = field(default=None, repr=False)
    class_map: dict[str, str] | None = None
    classes: list[str] | None = None


@dataclass(frozen=True, config=METADATA_CONFIG)
class ModelInfo:
    """A trained model's metadata. Construction and ``dataclasses.replace`` validate every field.

    Attributes:
        name: The name of the training config. On another machine it is ``model``, unless the config is a shipped one.
        classes: Class names, in the order of the network's outputs.
        input_size: (height, width) of the network input, in pixels.
        stride: Input dimensions are multiples of this.
        centred: Whether the letterbox centers the image, or aligns it to the top-left corner.
        score_threshold: The score threshold of the best mean F1 on the validation split. See :meth:`get_thresholds`.
        max_detections: The maximum number of boxes per training input. See :meth:`get_detection_limit`.
        data: The training data.
        min_size: The minimum input dimension that the network accepts.
        tile_size: The edge length of a training window in image pixels, which sets :attr:`scale`; None if the model
            takes whole images.
        white_level: The sample value that maps to 255 in training images of more than 8 bits; None if there were none.
        validation_map50: The mAP50 of its run's validation split; None if it was not recorded.
        class_thresholds: The score threshold of each class, by name. Other classes use ``score_threshold``.
        ground_sample_distance: The meters per pixel of the training images; None if it is unknown.
        plan: The settings that were planned from the training data, with their reasons.
        image_size: The typical (height, width) of the training images, in pixels.
        object_size: The median of sqrt(width * height) over the training boxes, in network input pixels.
        tile_input_size: The edge length of a training window in network input pixels, for an export whose
            ``input_size`` has the shape of a typical frame; None means the shorter edge of ``input_size``.
        aliased_resize: Whether the model's own tool resizes a whole image in one bilinear step from full resolution.
    """

    name: str
    classes: tuple[str, ...]
    input_size: tuple[_EdgeLength, _EdgeLength]
    stride: PositiveInt
    centred: bool = True
    score_threshold: UnitInterval = 0.25
    max_detections: PositiveInt = 300
    data: DataSource | None = None
    min_size: PositiveInt = 1
    tile_size: _EdgeLength | None = None
    white_level: PositiveInt | None = None
    validation_map50: UnitInterval | None = None
    class_thresholds: dict[str, UnitInterval] | None = None
    ground_sample_distance: PositiveFloat | None = None
    plan: dict[str, JsonValue] | None = None
    image_size: tuple[PositiveInt, PositiveInt] | None = None
    object_size: PositiveFloat | None = None
    tile_input_size: _EdgeLength | None = None
    aliased_resize: bool | None = None

    def get_thresholds(self, score: float | None = None) -> dict[str, float]:
        """Return the minimum score of every class, by name and in the order of ``classes``.

        Args:
            score: The threshold of all classes; None selects the model's own threshold for each class.
        """
        if score is not None:
            return dict.fromkeys(self.classes, score)
        return {name: (self.class_thresholds or {}).get(name, self.score_threshold) for name in self.classes}

    @property
    def tile_edge(self) -> int:
        """The edge length of a training window, in network input pixels."""
        return self.tile_input_size or min(self.input_size)

    @property
    def scale(self) -> float | None:
        """Network input pixels per image pixel; None if each whole image is resized to ``input_size``."""
        return None if self.tile_size is None else self.tile_edge / self.tile_size

    def get_scale(self, image_size: tuple[int, ...]) -> float:
        """Return the network input pixels per pixel of an image whose (height, width) is ``image_size``."""
        height, width = (self.tile_input_size,) * 2 if self.tile_input_size else self.input_size
        return self.scale or min(height / image_size[0], width / image_size[1])

    def get_detection_limit(self, window_size: tuple[int, int]) -> int:
        """Return ``max_detections``, multiplied by the area of a larger input over that of a training input."""
        training_area = self.tile_input_size**2 if self.tile_input_size else math.prod(self.input_size)
        area_ratio = max(1, math.prod(window_size) / training_area)
        return min(math.ceil(self.max_detections * area_ratio), NO_DETECTION_LIMIT)

    def with_input_size(self, input_size: tuple[int, int]) -> Self:
        """Return a copy with another ``input_size`` (height, width), and the ``tile_size`` that keeps :attr:`scale`."""
        tile_size = None if self.scale is None else max(1, round(min(input_size) / self.scale))
        if tile_size and tile_size > _MAX_EDGE_PX:
            raise ConfigError(
                f'At img_size={input_size}, {self.name} needs tiles of {tile_size} px to keep its training scale; the '
                f'maximum is {_MAX_EDGE_PX}. Pass a smaller img_size.'
            )
        return replace(self, input_size=input_size, tile_size=tile_size, tile_input_size=None)

    def to_dict(self) -> dict[str, Any]:
        """Serialize to built-in types. Keys that older releases reject are omitted while None."""
        serialized: dict[str, Any] = asdict(self) | {'classes': list(self.classes), 'input_size': list(self.input_size)}
        serialized['image_size'] = self.image_size and list(self.image_size)
        for key in 'class_map', 'classes':
            if self.data and getattr(self.data, key) is None:
                del serialized['data'][key]
        optional_keys = {item.name for item in fields(self) if item.default is None} - {'data'}
        return {key: value for key, value in serialized.items() if key not in optional_keys or value is not None}

    @classmethod
    def from_dict(cls, serialized: dict[str, Any]) -> Self:
        """Invert :meth:`to_dict`.

        Raises:
            ValueError: If a key is missing, unknown or invalid. The message lists each, on one line.
        """
        try:
            return cls(**serialized)
        except ValidationError as error:
            raise ValueError(format_validation_error(error)) from error


def format_validation_error(error: ValidationError) -> str:
    """Format a pydantic error on one line, as ``key: reason; key: reason``."""
    return '; '.join(f'{".".join(map(str, details["loc"]))}: {details["msg"]}' for details in error.errors())
