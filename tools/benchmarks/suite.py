"""The schema of ``suite.yaml``, which lists the benchmark's datasets, models and budgets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, PositiveFloat, PositiveInt, ValidationError

from mmagri.core.errors import ConfigError
from mmagri.structures.model_info import format_validation_error


class _Section(BaseModel, extra='forbid'):
    pass


class PeerSettings(_Section):
    """One Ultralytics model.

    Attributes:
        model: Its name, such as ``yolo11n``.
        img_size: The network's input size in pixels.
        tile_size: Train on tiles of this many image pixels, and predict in slices; None uses whole images.
        settings: Arguments of its ``train`` that override the suite's ``peer_settings``.
    """

    model: str
    img_size: PositiveInt
    tile_size: PositiveInt | None = None
    settings: dict[str, Any] = {}


class DatasetSettings(_Section):
    """One dataset.

    Attributes:
        data: Its path within the data directory.
        peers: The Ultralytics models to train on it.
        score_class: The class whose AP ranks the models; None uses the mean over all classes.
    """

    data: str
    peers: list[PeerSettings]
    score_class: str | None = None


class RunSettings(_Section):
    """The config, seeds and further command-line arguments of an ``mmagri train`` command."""

    config: str
    seeds: list[int] = [0]
    arguments: list[str] = []


class ColdStartSettings(_Section):
    """The ``mmagri train`` command of the cold start, and the number and size in pixels of its images."""

    config: str
    arguments: list[str] = []
    image_count: PositiveInt
    width: PositiveInt
    height: PositiveInt


class LongRunSettings(_Section):
    """The long runs. ``peer_models`` maps an Ultralytics model to the config whose hyperparameters it gets."""

    img_size: PositiveInt
    epochs: PositiveInt
    seeds: list[int]
    configs: list[str]
    peer_models: dict[str, str]


class GpuSettings(_Section):
    """The GPU comparison. ``pairs`` maps an Ultralytics model to the config that is compared with it."""

    pairs: dict[str, str]
    img_sizes: list[PositiveInt]
    timed_epochs: PositiveInt


class FewLabelRunSettings(_Section):
    """One ``mmagri train`` command. ``unlabeled`` passes the other training images, and ``teacher`` names a run."""

    config: str
    datasets: list[str]
    unlabeled: bool = False
    teacher: str | None = None


class FewLabelSettings(_Section):
    """The runs on ``image_count`` labeled images. Each of ``draws`` seeds one selection of them, and its runs."""

    image_count: PositiveInt
    draws: list[int]
    runs: dict[str, FewLabelRunSettings]


class Suite(_Section):
    """The whole file.

    Attributes:
        datasets: The datasets of the accuracy, export and latency parts, by name.
        peer_minutes: Ultralytics' training time in the accuracy part.
        peer_settings: Arguments of its ``train`` there.
        runs: mmagri's commands on each dataset, by name. The first seed of the first one is exported.
        formats: Arguments of ``mmagri.export``, by column name.
        reference_dataset: The key in ``datasets`` that all other parts use.
    """

    datasets: dict[str, DatasetSettings]
    peer_minutes: PositiveFloat
    peer_settings: dict[str, Any]
    runs: dict[str, RunSettings]
    formats: dict[str, dict[str, Any]]
    reference_dataset: str
    cold_start: ColdStartSettings
    long_runs: LongRunSettings
    gpu: GpuSettings
    few_labels: FewLabelSettings


def load_suite(path: Path, overrides: Sequence[str] = ()) -> Suite:
    """Read a suite file, and apply ``overrides`` of the form ``dotted.key=YAML``."""
    try:
        content = yaml.safe_load(path.read_bytes())
        for override in overrides:
            dotted_key, _, value = override.partition('=')
            *parent_keys, key = dotted_key.split('.')
            section = content
            for parent_key in parent_keys:
                if not isinstance(section := section.get(parent_key), dict):
                    raise ConfigError(f'--set {override}: {path} has no section {parent_key!r}.')
            section[key] = yaml.safe_load(value)
        suite = Suite.model_validate(content)
    except ValidationError as error:
        raise ConfigError(f'{path}: {format_validation_error(error)}') from error
    except (OSError, yaml.YAMLError) as error:
        raise ConfigError(f'{path} or a --set value cannot be read: {error}') from error
    if suite.reference_dataset not in suite.datasets:
        raise ConfigError(f'{path}: reference_dataset must be one of {list(suite.datasets)}.')
    return suite
