"""The rows that a study evaluates but does not train: models and predictions files."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from mmagri.checkpoint.format import resolve_checkpoint_path
from mmagri.core.errors import ConfigError, DataError
from mmagri.evaluation.held_out import add_descriptors, mark_leaked_images
from mmagri.evaluation.predictions import read_predictions
from mmagri.inference.export_format import find_export
from mmagri.inference.predictor import Predictor
from mmagri.inference.third_party.discovery import find_third_party_model
from mmagri.reports.summary import validate_model_for_dataset
from mmagri.structures.classes import normalize_class_name
from mmagri.structures.model_info import ModelInfo
from mmagri.studies.partitions import Partition
from mmagri.studies.schema import Row


@dataclass(frozen=True)
class ExternalModel:
    """The model or the predictions of a row.

    Attributes:
        path: Its file or directory.
        content_hash: The SHA-256 of its files.
        options: The arguments of ``load_model``; None for predictions.
        open_model: Loads the model, also in a subprocess; None for predictions.
        info: The model's metadata; None for predictions.
        warning: The reason that its scores may be too low, if any.
    """

    path: Path
    content_hash: str
    options: dict[str, Any] | None = None
    open_model: Callable[[], Predictor] | None = None
    info: ModelInfo | None = None
    warning: str | None = None

    def has_classes(self, names: Sequence[str]) -> bool:
        """Return whether the model predicts every class in ``names``."""
        class_keys = set(map(normalize_class_name, self.info.classes if self.info else ()))
        return class_keys.issuperset(map(normalize_class_name, names))

    def count_leaked_images(self, partitions: Sequence[Partition]) -> int | None:
        """Return how many evaluated images of ``partitions`` trained the model, or None if that is unknown."""
        trained_on = self.info and self.info.data and add_descriptors(self.info.data, partitions[0].dataset)
        if not (trained_on and trained_on.train_descriptors):
            return None
        return sum(
            len(mark_leaked_images(replace(item.dataset, leaked_images=()), item.split, trained_on).leaked_images)
            for item in partitions
        )


def load_external_model(row: Row, load_model: Callable[..., Predictor]) -> ExternalModel:
    """Hash the ``model`` or the ``predictions`` of ``row``, and open a model with ``load_model``."""
    path = Path(row.model or row.predictions or '').expanduser().absolute()
    if not path.exists():
        raise ConfigError(f'Row {row.name!r} names {path}, which does not exist.')
    if row.predictions:
        return ExternalModel(path, _hash_content(path))
    open_model = partial(load_model, path, **row.options)
    predictor = open_model()
    path = find_third_party_model(path) or find_export(path) or resolve_checkpoint_path(path)
    warning = getattr(predictor, 'scoring_warning', None)
    return ExternalModel(path, _hash_content(path), row.options, open_model, predictor.info, warning)


def validate_external_model(name: str, model: ExternalModel, partitions: Sequence[Partition]) -> None:
    """Raise DataError, before any training, unless the ``model`` of row ``name`` fits each of ``partitions``."""
    try:
        for partition in partitions:
            if model.info:
                validate_model_for_dataset(model.info, partition.dataset, partition.split)
            else:
                read_predictions(model.path, partition.images, partition.dataset.classes, partition.dataset)
    except DataError as error:
        raise DataError(f'Row {name!r} cannot be evaluated. {error}') from error


def _hash_content(path: Path) -> str:
    digest = hashlib.sha256()
    for file_path in sorted(filter(Path.is_file, path.rglob('*')), key=Path.as_posix) if path.is_dir() else [path]:
        with file_path.open('rb') as file:
            digest.update(file_path.relative_to(path).as_posix().encode(errors='replace'))
            digest.update(hashlib.file_digest(file, 'sha256').digest())
    return digest.hexdigest()
