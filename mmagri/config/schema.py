"""The settings that a config may hold, and the values that each may take."""

import copy
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, PlainSerializer, PlainValidator, PrivateAttr, WrapValidator

from mmagri.config.nested_dicts import flatten_dict
from mmagri.core.validation import Schema, parse_schema
from mmagri.io.run_files import SETTINGS_FILE
from mmagri.structures.model_info import MAX_TILE_SIZE, MIN_TILE_SIZE

MAX_IMG_SIZE = 8192


def _build_validator(requirement: str, predicate: Callable[[Any], object]) -> PlainValidator:
    """Build a validator with one error message, where pydantic would report each member of a union."""

    def validate_value(value: Any) -> Any:
        if not predicate(value):
            raise ValueError(f'must be {requirement}, got {value!r:.80}.')
        return value

    return PlainValidator(validate_value)


def _build_count_validator(minimum: int) -> PlainValidator:
    return _build_validator(
        f"'auto' or an integer of at least {minimum}",
        lambda value: value == 'auto' or (type(value) is int and value >= minimum),
    )


def _preserve_number_type(value: Any, validate_float: Callable[[Any], float]) -> Any:
    """Keep an integer as it is: ``3`` and ``3.0`` give different run and study digests."""
    validate_float(value)
    return value


_Integer = Annotated[int, Field(strict=True)]
_Count = Annotated[_Integer, Field(ge=1)]
_Number = Annotated[
    float, Field(strict=True), WrapValidator(_preserve_number_type), PlainSerializer(lambda number: number)
]
_Fraction = Annotated[_Number, Field(ge=0, le=1)]
_Flag = Annotated[Any, _build_validator('True or False', lambda value: value in (True, False))]
_ComponentCfg = Annotated[
    dict[str, Any],
    _build_validator("a dict with a 'type' key", lambda value: isinstance(value, dict) and 'type' in value),
]
_OMIT_NONE = Field(exclude_if=lambda value: value is None)


class _Section(Schema):
    def to_dict(self) -> dict[str, Any]:
        """Return a deep copy of the keys that the config sets, as ``settings.json`` and the digests hold them."""
        return copy.deepcopy(self.model_dump(by_alias=True, exclude_unset=True))


class FitStep(_Section):
    """A registered step of ``mmagri.config.model_fitting``, and the dotted path into ``model`` that it applies to."""

    step: str
    path: str = Field(alias='at')


class FamilySettings(_Section):
    """What the expansion must know of a model family. Each base config in ``configs/_base_/models`` declares it."""

    stride: _Count
    min_size: _Count
    loss_reduction: Literal['sum', 'mean']
    centered: _Flag = Field(True, alias='centred')
    keeps_optimizer: _Flag = False
    fit: list[FitStep] = Field(default_factory=list)


class MachineSettings(_Section):
    """How a run uses the hardware. ``mmagri.engine.hardware`` resolves each ``'auto'``."""

    device: Annotated[
        str,
        _build_validator(
            "'auto', 'cpu', 'mps', 'cuda' or 'cuda:N'",
            lambda name: re.fullmatch(r'auto|cpu|mps|cuda(:\d+)?', f'{name}'),
        ),
    ]
    precision: Literal['auto', 'float32', 'bfloat16', 'float16']
    micro_batch: Annotated[int | Literal['auto'], _build_count_validator(1)]
    workers: Annotated[int | Literal['auto'], _build_count_validator(0)]
    threads: Annotated[int | Literal['auto'], _build_count_validator(1)]
    static_shapes: _Flag = False

    def fill_auto(self, values: Mapping[str, Any]) -> Self:
        """Return a copy in which each setting that is ``'auto'`` takes its entry in ``values``, if it has one."""
        changes = {name: value for name, value in values.items() if getattr(self, name) == 'auto'}
        return parse_schema(type(self), self.to_dict() | changes, 'machine')


class ScheduleSettings(_Section):
    """The learning rate schedule, gradient clipping, the EMA and the validation interval."""

    warmup_epochs: Annotated[_Number, Field(ge=0)]
    decay: Literal['linear', 'cosine', 'constant']
    final_lr_ratio: _Fraction = 0.01
    max_grad_norm: Annotated[_Number, Field(ge=1e-6)] | None
    ema_decay: _Fraction
    val_interval: _Count = 1


class AugmentSettings(_Section):
    """The training augmentations. Zero disables one."""

    mosaic: _Fraction = 0
    mixup: _Fraction = 0
    plain_epochs: Annotated[_Integer, Field(ge=0)] = 0
    crop: Annotated[_Number, Field(ge=0, le=0.9)] = 0
    scale: Annotated[_Number, Field(ge=0, le=0.95)] = 0
    shift: Annotated[_Number, Field(ge=0, le=0.5)] = 0
    rotate: Annotated[_Number, Field(ge=0, le=180)] = 0
    hsv: tuple[_Fraction, _Fraction, _Fraction] = (0, 0, 0)
    brightness: _Fraction = 0
    noise: _Fraction = 0
    cutout: _Fraction = 0
    flip_horizontal: _Fraction = 0
    flip_vertical: _Fraction = 0
    flip_diagonal: _Fraction = 0


class SamplingSettings(_Section):
    """What the samples of an epoch show. See ``mmagri.datasets.sampler``."""

    repeats: _Count = 1
    balance: _Fraction = 0
    grid: Annotated[_Count, Field(le=8)] = 1
    background: _Fraction = 0
    hard_negatives: _Fraction = 0


class PlanSettings(_Section):
    """The inputs of ``mmagri.config.planning``, which removes this section.

    Attributes:
        auto: The settings that the config sets to ``'auto'``. The loader lists them here, and replaces them with
            ``min_epochs`` and whole images, which hold where there is no dataset.
        tiled_values: By dotted key, the values that apply to a tiled run. The loader moves them here from each
            ``dict(whole_images=..., tiles=...)`` in the config.
        few_box_values: Likewise for ``few_boxes=...``: a run on whole images with few boxes, whose length is planned.
        min_epochs: The minimum number of epochs.
        max_steps: The number of optimizer steps for a dataset with many boxes.
    """

    auto: list[Literal['epochs', 'tile_size']] = Field(default_factory=list)
    tiled_values: dict[str, Any] = Field(default_factory=dict)
    few_box_values: dict[str, Any] = Field(default_factory=dict)
    min_epochs: _Count = 60
    max_steps: _Count = 6000


class ParameterGroupSettings(_Section):
    """A registered optimizer constructor, which replaces mmagri's parameter groups."""

    constructor: str
    paramwise_cfg: dict[str, Any] | None = None


class _OptimWrapperOptions(Schema):
    type: Literal['OptimWrapper', 'AmpOptimWrapper'] = 'OptimWrapper'
    dtype: Literal['bfloat16', 'float16'] | None = None
    loss_scale: Literal['dynamic'] = 'dynamic'
    accumulative_counts: _Count = 1
    constructor: str | None = None
    paramwise_cfg: dict[str, Any] | None = None


class _AutoScaleOptions(Schema):
    enable: _Flag = False
    base_batch_size: _Count | None = None


class StockOptions(Schema):
    """The options of MMEngine that the loader converts into settings, after the overrides."""

    optim_wrapper: _OptimWrapperOptions = Field(default_factory=_OptimWrapperOptions)
    auto_scale_lr: _AutoScaleOptions = Field(default_factory=_AutoScaleOptions)


class DefaultDataSettings(_Section):
    """The class count of a config's own ``data``, and instructions for downloading it."""

    model_config = ConfigDict(extra='allow')

    num_classes: _Count = 1
    download_instructions: str | None = Field(None, alias='where')


class Settings(_Section):
    """A validated config. docs/configs.md describes each key.

    Settings are frozen: :meth:`replace_values` returns a changed copy. ``model``, ``optimizer``, ``task`` and the other
    registry configs are dicts, which a caller must copy before it modifies them.
    """

    runner_type: str
    default_scope: Literal['mmyolo']
    custom_imports: Annotated[dict[str, Any] | None, _OMIT_NONE] = None
    custom_hooks: Annotated[list[Any] | None, _OMIT_NONE] = None
    visualizer: Annotated[_ComponentCfg | None, _OMIT_NONE] = None
    default_hooks: Annotated[dict[str, dict[str, Any] | None] | None, _OMIT_NONE] = None
    optim_wrapper: Annotated[ParameterGroupSettings | None, _OMIT_NONE] = None
    param_scheduler: Annotated[list[_ComponentCfg] | None, _OMIT_NONE] = None
    train_pipeline: Annotated[list[_ComponentCfg] | None, _OMIT_NONE] = None
    test_pipeline: Annotated[list[_ComponentCfg] | None, _OMIT_NONE] = None
    load_from: Annotated[str | None, _OMIT_NONE] = None
    resume: Annotated[bool | None, _OMIT_NONE] = None
    work_dir: Annotated[str | None, _OMIT_NONE] = None
    data: str
    unlabeled: Annotated[str | None, _OMIT_NONE] = None
    teacher: Annotated[str | None, _OMIT_NONE] = None
    default_data: Annotated[DefaultDataSettings | None, _OMIT_NONE] = None
    epochs: _Count
    img_size: Annotated[_Count, Field(le=MAX_IMG_SIZE)]
    tile_size: Annotated[Annotated[_Integer, Field(ge=MIN_TILE_SIZE, le=MAX_TILE_SIZE)] | None, _OMIT_NONE] = None
    ground_sample_distance: Annotated[Annotated[_Number, Field(gt=0)] | None, _OMIT_NONE] = None
    time_budget: Annotated[Annotated[_Number, Field(gt=0)] | None, _OMIT_NONE] = None
    plan: Annotated[PlanSettings | None, _OMIT_NONE] = None
    sampling: Annotated[SamplingSettings | None, _OMIT_NONE] = None
    batch_size: _Count
    seed: Annotated[_Integer, Field(ge=0, le=2**31 - 1)]
    model: _ComponentCfg
    optimizer: _ComponentCfg
    task: Annotated[_ComponentCfg | None, _OMIT_NONE] = None
    family: FamilySettings
    machine: MachineSettings
    schedule: ScheduleSettings
    augment: AugmentSettings

    _path: Path = PrivateAttr()

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], path: Path) -> Self:
        """Validate a config's values.

        Args:
            values: Nested dicts, as :meth:`to_dict` returns them.
            path: The config file.

        Raises:
            ConfigError: Listing every key that is unknown, missing or out of range.
        """
        settings = parse_schema(cls, values, path)
        validate_test_cfg(settings.model, path, allow_unknown_keys=settings.custom_imports is not None)
        settings._path = path.absolute()
        return settings

    @property
    def path(self) -> Path:
        """The config file."""
        return self._path

    @property
    def name(self) -> str:
        """The config file's stem; for the ``settings.json`` of a run, the name of its work dir."""
        path = self._path.resolve()
        return path.parent.name if path.name == SETTINGS_FILE else path.stem

    @property
    def default_class_count(self) -> int:
        """The class count of the config's default data, for building its model without a dataset."""
        return self.default_data.num_classes if self.default_data else 1

    def count_epoch_steps(self, image_count: int) -> int:
        """Return the number of optimizer steps in an epoch over ``image_count`` training images."""
        return -(-image_count * (self.sampling.repeats if self.sampling else 1) // self.batch_size)

    def replace_values(self, **changes: Any) -> Self:
        """Return a validated copy with other values for top-level keys. None removes an optional key."""
        return self.from_dict(self.to_dict() | changes, self._path)

    def replace_machine(self, **changes: Any) -> Self:
        """Return a validated copy with other values for keys of ``machine``."""
        return self.replace_values(machine=self.machine.to_dict() | changes)


class _TestSettings(Schema):
    """The flattened keys of ``model.test_cfg`` that the shipped heads read."""

    score_thr: _Fraction = 0
    conf_thr: _Fraction = 0
    multi_label: _Flag = False
    yolox_style: _Flag = False
    min_bbox_size: Annotated[_Number, Field(ge=-1)] = -1
    nms_pre: Annotated[_Integer, Field(ge=-1)] = -1
    max_per_img: Annotated[_Integer, Field(ge=-1)] = -1
    nms_type: str = Field('nms', alias='nms.type')
    iou_threshold: _Fraction = Field(0, alias='nms.iou_threshold')
    class_agnostic: _Flag = Field(False, alias='nms.class_agnostic')


class _CustomTestSettings(_TestSettings):
    model_config = ConfigDict(extra='allow')


def validate_test_cfg(model_cfg: Mapping[str, Any], source: object, allow_unknown_keys: bool) -> None:
    """Raise ConfigError if ``model_cfg['test_cfg']`` is invalid. Heads silently ignore the keys that they do not read.

    Args:
        model_cfg: A config's ``model``. A two-stage detector has ``rpn`` and ``rcnn`` sections in its ``test_cfg``.
        source: The file or argument that it came from, for the message.
        allow_unknown_keys: Whether a custom module may read other keys.
    """
    test_cfg = dict(model_cfg.get('test_cfg') or {})
    stages = {f'.{stage}': test_cfg.pop(stage) for stage in ('rpn', 'rcnn') if isinstance(test_cfg.get(stage), Mapping)}
    schema = _CustomTestSettings if allow_unknown_keys else _TestSettings
    for suffix, section in ({'': test_cfg} | stages).items():
        parse_schema(schema, dict(flatten_dict(section)), f'model.test_cfg{suffix} of {source}')


def round_input_size(size: int, stride: int, min_size: int = 1) -> int:
    """Return the smallest multiple of ``stride`` that is at least ``size`` and ``min_size``, all in pixels."""
    return -(-max(size, min_size) // stride) * stride
