"""``run.json``: everything that determines a run's weights, for resuming or repeating it."""

import operator
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, field_validator

from mmagri.checkpoint.format import get_checkpoint_split
from mmagri.checkpoint.safe_loading import read_archive_checksum
from mmagri.config.schema import Settings
from mmagri.core.errors import TrainingError
from mmagri.core.validation import Schema, parse_schema
from mmagri.io.files import write_json
from mmagri.io.run_files import RUN_FILE, SETTINGS_FILE, read_run_file
from mmagri.structures.classes import ClassSelection

RUN_FORMAT_VERSION = 1


class RunInputs(Schema):
    """The inputs of a run that are not settings.

    Attributes:
        format_version: The version of ``run.json``.
        weights: The checkpoint that the run fine-tunes.
        label_format: The ``--format`` argument.
        held_out: The image names in each split other than ``train``, if the split is inherited from ``weights``.
        class_map: The ``--class-map`` argument.
        classes: The ``--classes`` argument.
    """

    model_config = ConfigDict(extra='ignore', validate_by_name=True, serialize_by_alias=True)

    format_version: int = RUN_FORMAT_VERSION
    weights: str | None
    label_format: str | None = Field(None, validation_alias='format', serialization_alias='format')
    held_out: dict[str, list[str]] | None = None
    class_map: dict[str, str] = Field(default_factory=dict, exclude_if=operator.not_)
    classes: tuple[str, ...] = Field((), exclude_if=operator.not_)

    @property
    def class_selection(self) -> ClassSelection:
        """The renaming and the selection of the dataset's classes."""
        return ClassSelection(self.class_map, self.classes)

    @field_validator('format_version')
    @classmethod
    def _validate_version(cls, version: int) -> int:
        if version > RUN_FORMAT_VERSION:
            raise ValueError(f'this release reads up to version {RUN_FORMAT_VERSION}, got {version}. Upgrade mmagri.')
        return version


class RunRecord(RunInputs):
    """The content of ``run.json``.

    Attributes:
        data_fingerprint: The fingerprint of the dataset's images and labels.
        settings: The serialized settings, with the data source and ``machine`` resolved.
        teacher_checksum: Identifies the content of the ``teacher`` checkpoint.
    """

    data_fingerprint: str = Field(validation_alias='data', serialization_alias='data')
    settings: dict[str, Any]
    teacher_checksum: str | None = Field(None, exclude_if=operator.not_)

    @classmethod
    def from_inputs(cls, inputs: RunInputs, data_fingerprint: str, settings: Settings) -> Self:
        """Build the record of a planned run."""
        fields = dict(
            data=data_fingerprint, settings=settings.to_dict(), teacher_checksum=read_teacher_checksum(settings)
        )
        return cls.model_validate(inputs.model_dump() | fields)

    @classmethod
    def load(cls, work_dir: Path) -> Self:
        """Read the record in ``work_dir``, or raise TrainingError if it is invalid."""
        return parse_schema(cls, read_run_file(work_dir, RUN_FILE), work_dir / RUN_FILE, TrainingError)

    def save(self, work_dir: Path) -> None:
        """Write ``run.json`` and ``settings.json`` to ``work_dir``."""
        write_json(work_dir / RUN_FILE, self.model_dump())
        write_json(work_dir / SETTINGS_FILE, self.settings)


def read_teacher_checksum(settings: Settings) -> str | None:
    """Return the checksum of the checkpoint file ``settings.teacher``, if there is one."""
    return read_archive_checksum(Path(settings.teacher)) if settings.teacher else None


def resolve_run_inputs(
    settings: Settings, label_format: str | None, weights: str | None, class_selection: ClassSelection | None = None
) -> RunInputs:
    """Resolve the inputs of a new run.

    Args:
        settings: The config. If it is another run's ``settings.json``, that run's inputs are the defaults.
        label_format: The ``--format`` argument.
        weights: The ``--weights`` argument.
        class_selection: The ``--class-map`` and ``--classes`` arguments.
    """
    if settings.path.name == SETTINGS_FILE and settings.path.with_name(RUN_FILE).is_file():
        original = RunRecord.load(settings.path.parent)
        weights = weights or original.weights
        if settings.data == original.settings['data']:
            label_format = label_format or original.label_format
            class_selection = class_selection or original.class_selection
    splits = (
        get_checkpoint_split(model, settings.data, label_format, class_selection)
        for model in filter(None, (weights, settings.teacher))
    )
    held_out = next(filter(None, splits), None)
    selection = class_selection or ClassSelection()
    return RunInputs(
        weights=weights,
        label_format=label_format,
        held_out=held_out,
        class_map=selection.class_map,
        classes=selection.classes,
    )
