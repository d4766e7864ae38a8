"""The study file: a YAML file of rows, with the data, seeds and profile to train them with."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StrictBool,
    StrictFloat,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from mmagri.core.errors import ConfigError, format_suggestion
from mmagri.core.validation import Schema, parse_schema
from mmagri.io.files import get_resource_directory
from mmagri.io.yaml_files import read_yaml_file
from mmagri.structures.classes import ClassSelection


def _normalize_key(key: Any) -> Any:
    return key.strip().lower().replace('-', '_').replace(' ', '_') if isinstance(key, str) else key


def _normalize_metric(metric: Any) -> Any:
    return {'map50': 'mAP50', 'map50_95': 'mAP50_95'}.get(_normalize_key(str(metric)), metric)


def _parse_fold_count(value: Any) -> Any:
    if _normalize_key(value) == 'leave_one_out':
        return LEAVE_ONE_OUT
    count = int(value) if isinstance(value, str) and value.isdecimal() else value
    if type(count) is not int or not 2 <= count <= MAX_FOLD_COUNT:
        raise ValueError(f'must be {LEAVE_ONE_OUT} or an integer from 2 to {MAX_FOLD_COUNT}, got {value!r:.80}.')
    return count


LEAVE_ONE_OUT = 'leave-one-out'
MAX_FOLD_COUNT = 100
_MODEL_NAME_ENDINGS = ('.onnx', '_openvino_model', '_ncnn_model', '.pt', '.pth')
_MODEL_OPTIONS = ('img_size', 'tile')

type Profile = Literal['paper', 'quick']
type MapMetric = Annotated[Literal['mAP50', 'mAP50_95'], BeforeValidator(_normalize_metric)]

OMITTED_IF_NONE = Field(exclude_if=lambda value: value is None)
"""Marks a field whose key is absent from ``model_dump()`` while it is None."""


def _validate_unique_keys(keys: Iterable[Any]) -> None:
    if repeated_keys := [key for key, count in Counter(keys).items() if count > 1]:
        raise ValueError(f'{repeated_keys[0]} is given twice. Remove one.')


def _flatten_options(options: Mapping[str, Any], prefix: str = '') -> dict[str, Any]:
    flat_options: dict[str, Any] = {}
    for key, value in options.items():
        if not prefix and key in ('data', 'seed'):
            raise ValueError(f'a study sets the {key} of all rows. Use --data or --seeds instead of the option {key}.')
        is_section = isinstance(value, Mapping) and not value.get('_delete_')
        items = _flatten_options(value, f'{prefix}{key}.') if is_section else {f'{prefix}{key}': value}
        _validate_unique_keys([*flat_options.keys() & items.keys(), *items])
        flat_options |= items
    return flat_options


_Options = Annotated[dict[str, Any], AfterValidator(_flatten_options)]
_Text = Annotated[str, Field(min_length=1)]


_ClassNames = Annotated[list[Any], BeforeValidator(lambda names: [names] if isinstance(names, str | int) else names)]


class _Section(Schema):
    """A mapping in a study file. Keys are case-insensitive, an empty value is absent, and a name may be a number."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode='before')
    @classmethod
    def _normalize_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        _validate_unique_keys(map(_normalize_key, values))
        values = {_normalize_key(key): value for key, value in values.items()}
        return {key: value for key, value in values.items() if value is not None or key not in cls.model_fields}


class Row(_Section):
    """One row of the results table. A string stands for ``{config: ...}``, or ``{model: ...}`` if it names a model.

    Attributes:
        config: A path, or a shipped config's name.
        model: A trained model, which the study only evaluates.
        predictions: A predictions file or directory, which the study only evaluates.
        name: The row's title; by default the stem of ``config``, ``model`` or ``predictions``.
        options: Settings by dotted key, which override all others; for a ``model``, ``img_size`` and ``tile``.
        weights: A checkpoint to fine-tune.
        published: The paper's scores, in percent.
    """

    config: _Text | None = None
    model: _Text | None = None
    predictions: _Text | None = None
    name: str = Field('', validate_default=True)
    options: _Options = Field(default_factory=dict)
    weights: str | None = None
    published: dict[MapMetric, StrictFloat] = Field(default_factory=dict)

    @model_validator(mode='before')
    @classmethod
    def _expand_string(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return {'model' if value.lower().rstrip('/\\').endswith(_MODEL_NAME_ENDINGS) else 'config': value}

    @model_validator(mode='after')
    def _validate_source(self) -> Self:
        if len(keys := [key for key in ('config', 'model', 'predictions') if getattr(self, key)]) != 1:
            raise ValueError(f'a row needs exactly one of config, model and predictions, got {keys}.')
        unused_keys = [key for key in self.options if not (self.model and key in _MODEL_OPTIONS)]
        if not self.config and (unused_keys := ['weights'] * bool(self.weights) + unused_keys):
            raise ValueError(f'{unused_keys[0]} would have no effect, because a row with {keys[0]} is not trained.')
        return self

    @field_validator('published', mode='before')
    @classmethod
    def _validate_unique_metrics(cls, published: Any) -> Any:
        _validate_unique_keys(map(_normalize_metric, published if isinstance(published, Mapping) else ()))
        return published

    @field_validator('name')
    @classmethod
    def _resolve_name(cls, name: str, info: ValidationInfo) -> str:
        sources = (info.data.get(key) for key in ('config', 'model', 'predictions'))
        return name or PureWindowsPath(next(filter(None, sources), '')).stem


class _DataSection(_Section):
    """The keys that select a dataset's labels, as ``--format``, ``--class-map`` and ``--classes`` do."""

    format: str | None = None
    class_map: dict[str, str] | list[str] | None = None
    classes: _ClassNames | None = None

    @property
    def class_selection(self) -> ClassSelection:
        """The parsed ``class_map`` and ``classes``."""
        return ClassSelection.parse(self.class_map, self.classes)


class CrossData(_DataSection):
    """Another dataset to evaluate every row on. A string stands for ``{data: ...}``.

    Attributes:
        data: As ``--data``.
        name: The title of its column; by default the name of its directory.
        split: The split to evaluate; by default test, else val, else all.
        train: Also train every row on it.
    """

    data: _Text
    name: str | None = None
    split: Literal['train', 'val', 'test', 'all'] | None = None
    train: StrictBool = False

    @model_validator(mode='before')
    @classmethod
    def _expand_string(cls, value: Any) -> Any:
        return {'data': value} if isinstance(value, str) else value

    @model_validator(mode='after')
    def _validate_split(self) -> Self:
        if self.train and self.split:
            raise ValueError('with train, the test split or else the val split is evaluated. Remove split.')
        return self


class Claim(_Section):
    """The claim, with the text ``says``, that ``row`` scores higher in ``metric`` than ``over`` or the baseline."""

    says: _Text
    row: _Text
    over: str = ''
    metric: MapMetric = 'mAP50_95'


class ProfileSettings(_Section):
    """The settings of one profile: ``options`` for all rows, and the reason to ``skip`` a row, by row name."""

    options: _Options = Field(default_factory=dict)
    skip: dict[str, str] = Field(default_factory=dict)


class SpraySettings(_Section):
    """The classes to spray and to protect, and the number of nozzles across an image.

    The scoring key is a digest of ``model_dump()``, which therefore keeps the file's keys and values unchanged.
    YAML reads a class name such as ``1`` as a number.
    """

    target: _ClassNames = Field(min_length=1)
    protect: Annotated[_ClassNames | None, OMITTED_IF_NONE] = None
    nozzles: StrictInt = Field(ge=1, le=1000)


class Study(_DataSection):
    """A study file. docs/studies.md describes its keys.

    A field that refers to row names must follow ``rows``, and is checked only if ``rows`` is valid.
    """

    rows: list[Row] = Field(min_length=1)
    baseline: str = Field('', validate_default=True)
    title: str | None = None
    data: str | None = None
    folds: Annotated[int | str, PlainValidator(_parse_fold_count)] | None = None
    by: Annotated[Literal['folder', 'date'], BeforeValidator(_normalize_key)] | None = None
    groups: _Text | None = None
    cross_data: list[CrossData] = Field(default_factory=list)
    seeds: StrictInt | None = Field(None, ge=1, le=1000)
    profile: Annotated[Profile, BeforeValidator(_normalize_key)] = 'paper'
    options: _Options = Field(default_factory=dict)
    paper: ProfileSettings = Field(default_factory=ProfileSettings)
    quick: ProfileSettings = Field(default_factory=ProfileSettings)
    claims: list[Claim] = Field(default_factory=list)
    published_on: str | None = None
    spray: SpraySettings | None = None
    _name: str = ''

    @property
    def name(self) -> str:
        """The stem of the study file."""
        return self._name

    @property
    def seed_count(self) -> int:
        """The number of runs of each row on each fold. Folds already differ in their seeds, so one is enough."""
        return self.seeds or (3 if not self.folds and any(row.config for row in self.rows) else 1)

    @property
    def profile_settings(self) -> ProfileSettings:
        """The section of the selected ``profile``."""
        return getattr(self, self.profile)

    def merge_row_options(self, overrides: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """Return each trained row's options by row name. The command's ``overrides`` yield only to a row's own."""
        overrides = parse_schema(ProfileSettings, {'options': overrides}, '--cfg-options').options
        shared_options = self.options | self.profile_settings.options | overrides
        return {row.name: shared_options | row.options for row in self.rows if row.config}

    def validate_folds(self) -> None:
        """Raise ConfigError if the fold settings conflict. The file and the command may each hold some of them."""
        if self.by and self.groups:
            raise ConfigError('by and groups are mutually exclusive. Set only one.')
        if (self.by or self.groups) and not self.folds:
            raise ConfigError(f'by and groups have no effect without folds. Set folds to a count or {LEAVE_ONE_OUT}.')
        if self.folds and self.cross_data:
            raise ConfigError('folds and cross_data are mutually exclusive. Write one study for each.')

    @field_validator('rows')
    @classmethod
    def _validate_unique_names(cls, rows: list[Row]) -> list[Row]:
        if duplicate_names := sorted(name for name, count in Counter(row.name for row in rows).items() if count > 1):
            raise ValueError(f'names must be unique, got duplicates of {duplicate_names}. Set name in those rows.')
        return rows

    @field_validator('baseline')
    @classmethod
    def _resolve_baseline(cls, baseline: str, info: ValidationInfo) -> str:
        _validate_row_names([baseline], info)
        return baseline or (info.data['rows'][0].name if 'rows' in info.data else '')

    @field_validator('paper', 'quick')
    @classmethod
    def _validate_skipped_rows(cls, settings: ProfileSettings, info: ValidationInfo) -> ProfileSettings:
        _validate_row_names(settings.skip, info)
        return settings

    @field_validator('claims')
    @classmethod
    def _resolve_claims(cls, claims: list[Claim], info: ValidationInfo) -> list[Claim]:
        _validate_row_names((name for claim in claims for name in (claim.row, claim.over)), info)
        return [claim.model_copy(update={'over': claim.over or info.data.get('baseline')}) for claim in claims]


def _validate_row_names(names: Iterable[str], info: ValidationInfo) -> None:
    row_names = [row.name for row in info.data.get('rows', ())]
    unknown_names = [f'{name!r}{format_suggestion(name, row_names)}' for name in names if name not in ('', *row_names)]
    if row_names and unknown_names:
        raise ValueError(f'no row is named {" or ".join(unknown_names)}. The rows are {", ".join(row_names)}.')


def list_shipped_studies() -> dict[str, Path]:
    """Return the path of every shipped study, by name."""
    return {path.stem: path for path in sorted(get_resource_directory('projects').glob('*/studies/*.yaml'))}


def read_study(path_or_name: str | os.PathLike[str], **overrides: Any) -> Study:
    """Read and validate a study, and resolve the paths that are relative to its file.

    Args:
        path_or_name: A YAML file, or a shipped study's name.
        **overrides: Replacements for top-level keys. None keeps the file's value.

    Raises:
        ConfigError: With one line for each invalid key.
    """
    shipped_studies = list_shipped_studies()
    path = Path(path_or_name) if Path(path_or_name).is_file() else shipped_studies.get(os.fspath(path_or_name))
    if path is None:
        raise ConfigError(
            f'Study {str(path_or_name)!r}{format_suggestion(Path(path_or_name).stem, shipped_studies)} is neither '
            f'a file nor a shipped study: {", ".join(shipped_studies)}.'
        )
    values = parse_schema(Study, read_yaml_file(path), path).model_dump()
    path_keys = [(values, 'data'), (values, 'groups'), *((entry, 'data') for entry in values['cross_data'])]
    path_keys += [(row, key) for row in values['rows'] for key in ('config', 'model', 'predictions', 'weights')]
    for section, key in path_keys:
        # A value that is not found is a shipped name, or relative to the working directory.
        if section[key] and (resolved_path := path.parent / section[key].replace('\\', '/')).exists():
            section[key] = str(resolved_path)
    if overrides.get('by') or overrides.get('groups'):
        values |= {'by': None, 'groups': None}
    values |= {key: value for key, value in overrides.items() if value is not None}
    study = parse_schema(Study, values, f'An argument for study {path.stem!r}')
    study._name = path.stem
    study.validate_folds()
    return study
