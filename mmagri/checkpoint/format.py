"""The checkpoint format: tensors and built-in types, sufficient to test, predict and export without a config."""

import os
import zipfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import ConfigDict, Field
from torch import Tensor, nn

from mmagri.annotations.reader import read_dataset
from mmagri.checkpoint.allow_list import is_allowed, merge_trusted_cfg, sanitize_model_cfg, strip_model_cfg
from mmagri.checkpoint.builder import build_uninitialized_model
from mmagri.checkpoint.local_paths import remove_paths, restore_paths
from mmagri.checkpoint.migrations import get_format_version, migrate_checkpoint
from mmagri.checkpoint.safe_loading import load_tensor_file, read_archive_checksum
from mmagri.config.nested_dicts import iter_nested_dicts
from mmagri.core.errors import ConfigError, DataError, ModelError, TrainingError
from mmagri.core.validation import Schema, parse_schema
from mmagri.evaluation.held_out import find_held_out_names
from mmagri.inference.export_format import find_export
from mmagri.inference.local_metadata import LocalMetadata, anonymize_info, get_index_path
from mmagri.io.files import write_atomically
from mmagri.io.run_files import BEST_FILE, LAST_FILE, MODEL_FILE, RUN_FILE
from mmagri.structures.classes import ClassSelection
from mmagri.structures.model_info import DataSource, ModelInfo
from mmagri.version import __version__

_LOCAL_METADATA_FILE = 'local_metadata.json'


class _StoredSection(Schema):
    """Unknown keys are ignored, so that a release can add an optional key without a new format version."""

    model_config = ConfigDict(extra='ignore', arbitrary_types_allowed=True)


class _Header(_StoredSection):
    format_version: int = Field(ge=1)


class _MmagriSection(_Header):
    info: ModelInfo
    model: dict[str, Any]
    training: dict[str, Any] | None


class _MetaSection(_StoredSection):
    epoch: int


class _StoredCheckpoint(_StoredSection):
    state_dict: dict[str, Tensor]
    meta: _MetaSection
    mmagri: _MmagriSection


@dataclass(frozen=True)
class Checkpoint:
    """A trained model.

    Attributes:
        info: Its classes, input size, score threshold and training data.
        model_cfg: Its expanded model config.
        state_dict: Its EMA weights.
        epoch: The number of finished epochs.
        training: The state that a resume restores. Only ``last.pth`` has it.
        is_trusted: Whether ``model_cfg`` comes from the user's config, and so may name any module. It is not stored.
    """

    info: ModelInfo
    model_cfg: dict[str, Any]
    state_dict: dict[str, Tensor]
    epoch: int = 0
    training: dict[str, Any] | None = None
    is_trusted: bool = False

    def with_trusted_cfg(self, model_cfg: dict[str, Any]) -> Self:
        """Return a checkpoint that builds the user's expanded ``model_cfg`` if its own is not in the allow-list."""
        if is_allowed(self.model_cfg):
            return self
        return replace(self, model_cfg=merge_trusted_cfg(model_cfg, self.model_cfg), is_trusted=True)

    def build_model(self) -> nn.Module:
        """Build the network with its weights, in eval mode and not fused. The allow-list applies unless trusted."""
        model_cfg = self.model_cfg if self.is_trusted else sanitize_model_cfg(self.model_cfg)
        try:
            model = build_uninitialized_model(model_cfg, self.state_dict)
        except ConfigError as error:
            raise ModelError(f'The checkpoint of {self.info.name} is corrupt. {error}') from error
        for module_cfg in iter_nested_dicts(self.model_cfg):
            if module_cfg.get('num_classes', len(self.info.classes)) != len(self.info.classes):
                raise ModelError(
                    f'The checkpoint of {self.info.name} is corrupt: it has {len(self.info.classes)} class names, '
                    f'but its model has num_classes={module_cfg["num_classes"]}.'
                )
        validate_state_dict(model, self.state_dict, f'the model config in the checkpoint of {self.info.name}')
        model.load_state_dict(self.state_dict)
        model.eval()
        return model

    def save(self, path: Path) -> None:
        """Write the checkpoint atomically, so that a kill or a full disk leaves the previous file at ``path``.

        Its paths and file names go to the local index and, if ``path`` is a run's checkpoint, to the work dir. The
        index entry of the file that it replaces is deleted.
        """
        sections, paths = remove_paths(dict(model=strip_model_cfg(self.model_cfg), training=self.training))
        local_metadata = replace(LocalMetadata.from_info(self.info), paths=paths)
        content = dict(
            state_dict=self.state_dict,
            meta=dict(dataset_meta=dict(classes=self.info.classes), epoch=self.epoch),
            mmagri=dict(
                format_version=get_format_version(),
                written_by=__version__,
                info=anonymize_info(self.info).to_dict(),
                **sections,
            ),
        )
        replaced_index_path = _find_index_path(path)
        try:
            if local_path := _get_local_metadata_path(path):
                previous = LocalMetadata.load(local_path)  # last.pth has paths that best.pth and model.pth lack
                replace(local_metadata, paths=(previous.paths if previous else {}) | paths).save(local_path)
            with write_atomically(path) as temporary_path, temporary_path.open('wb') as file:
                torch.save(content, file)
                file.flush()
                os.fsync(file.fileno())
        except (OSError, RuntimeError) as error:  # torch reports a full disk as RuntimeError
            cause = error.__context__ if isinstance(error.__context__, OSError) else error
            raise TrainingError(
                f'{path} could not be written ({cause}). Is the disk full? Free some space, then add --resume.'
            ) from error
        if replaced_index_path:
            with suppress(OSError):
                replaced_index_path.unlink()
        local_metadata.add_to_index(read_archive_checksum(path))


def _find_index_path(path: Path) -> Path | None:
    """Return the index entry's path for the checkpoint at ``path``; None if that is missing or not a zip archive."""
    with suppress(OSError, zipfile.BadZipFile):
        return get_index_path(read_archive_checksum(path))
    return None


def _get_local_metadata_path(path: Path) -> Path | None:
    """Return the work dir's file of local metadata, or None if ``path`` is not a checkpoint of a run."""
    is_run_checkpoint = path.name in (MODEL_FILE, LAST_FILE, BEST_FILE) and path.with_name(RUN_FILE).is_file()
    return path.with_name(_LOCAL_METADATA_FILE) if is_run_checkpoint else None


def _load_local_metadata(path: Path) -> LocalMetadata | None:
    """Return the local metadata of the checkpoint at ``path``, from its work dir or else from the index."""
    if (local_path := _get_local_metadata_path(path)) and (local_metadata := LocalMetadata.load(local_path)):
        return local_metadata
    return LocalMetadata.load(index_path) if (index_path := _find_index_path(path)) else None


def validate_state_dict(model: nn.Module, state_dict: dict[str, Tensor], model_name: str) -> None:
    """Raise ModelError unless ``state_dict`` has exactly the keys and shapes of ``model``, named ``model_name``."""
    expected = {key: tuple(tensor.shape) for key, tensor in model.state_dict().items()}
    actual = {key: tuple(tensor.shape) for key, tensor in state_dict.items()}
    if keys := sorted(key for key in expected.keys() | actual.keys() if expected.get(key) != actual.get(key)):
        raise ModelError(
            f'The weights do not fit {model_name}: {len(keys)} tensors differ, such as {keys[0]}, which is '
            f'{actual.get(keys[0], "absent")} in the weights and {expected.get(keys[0], "absent")} in the model. '
            'Pass the config that they were trained with, or no config.'
        )


def resolve_checkpoint_path(model: str | os.PathLike[str]) -> Path:
    """Return the checkpoint file for a ``MODEL`` argument: the file itself, or a work dir's ``model.pth``."""
    path = Path(model)
    if find_export(path):
        raise ModelError(f'{path} is an export. Pass the checkpoint that it was exported from.')
    if path.is_dir() and not (path / MODEL_FILE).is_file() and (path / LAST_FILE).is_file():
        raise ModelError(f'The run in {path} has not finished. Resume it, or pass {path / LAST_FILE}.')
    path = path / MODEL_FILE if path.is_dir() else path
    if not path.is_file():
        raise ModelError(f'There is no checkpoint at {path}. Pass a .pth file or the work dir of a run.')
    return path


def load_checkpoint(model: str | os.PathLike[str]) -> Checkpoint:
    """Load, migrate and validate an mmagri checkpoint.

    Args:
        model: The checkpoint file or its work dir.

    Raises:
        ModelError: If it is missing, corrupt, from another program or from a newer release.
    """
    path = resolve_checkpoint_path(model)
    content = load_tensor_file(path)
    if 'mmagri' not in content:
        raise ModelError(f'{path} was not written by mmagri. To fine-tune it, pass it as --weights.')
    version = parse_schema(_Header, content['mmagri'], f'The metadata in {path}', ModelError).format_version
    stored = parse_schema(_StoredCheckpoint, migrate_checkpoint(content, version, path), path, ModelError)
    state_dict = {key: tensor.detach() for key, tensor in stored.state_dict.items()}
    info = stored.mmagri.info
    sections: dict[str, Any] = dict(model=stored.mmagri.model, training=stored.mmagri.training)
    if version > 1 and (local_metadata := _load_local_metadata(path)):
        info, sections = local_metadata.restore_info(info), restore_paths(sections, local_metadata.paths)
    return Checkpoint(info, sections['model'], state_dict, stored.meta.epoch, sections['training'])


def load_data_source(weights: str | os.PathLike[str]) -> DataSource | None:
    """Return the training data of the checkpoint or work dir ``weights``; None if another program wrote it."""
    with suppress(ModelError):  # load_weights reports an invalid file
        return load_checkpoint(weights).info.data
    return None


def get_checkpoint_split(
    weights: str, data: str, label_format: str | None = None, class_selection: ClassSelection | None = None
) -> dict[str, list[str]] | None:
    """Return the split that a checkpoint's run generated for a dataset, or None if it generated none.

    Fine-tuning reuses it: after images are added, a new split would hold out images that the weights were trained on.

    Args:
        weights: The checkpoint file or its work dir.
        data: The dataset's path. It may differ from the run's.
        label_format: The annotation format, if the directory contains several.
        class_selection: The new run's ``--class-map`` and ``--classes``.

    Returns:
        The image names in each split other than ``train``.
    """
    trained_on = load_data_source(weights)
    if trained_on and trained_on.held_out_descriptors:
        with suppress(DataError):  # prepare_dataset reports it
            return find_held_out_names(read_dataset(data, label_format, class_selection), trained_on)
    if trained_on and trained_on.source and Path(trained_on.source).resolve() == Path(data).expanduser().resolve():
        return trained_on.held_out
    return None
