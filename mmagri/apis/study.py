"""Compare configs over several seeds."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmagri.core.packages import require_training_stack
from mmagri.structures.results.studies import StudyResult

_DEFAULT_DIRECTORY = Path('work_dirs', 'studies')


def study(
    study: str | os.PathLike[str],
    data: str | os.PathLike[str] | None = None,
    *,
    profile: str | None = None,
    seeds: int | None = None,
    folds: int | str | None = None,
    by: str | None = None,
    groups: str | os.PathLike[str] | None = None,
    epochs: int | None = None,
    img_size: int | None = None,
    tile: int | str | None = None,
    batch_size: int | None = None,
    format: str | None = None,
    class_map: Mapping[str, str] | None = None,
    classes: Sequence[str] | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    devices: Sequence[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    work_dir: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
) -> StudyResult:
    """Train every row of a study with every seed, and write its tables and figures. Call it again to resume.

    Args:
        study: A YAML file, or a shipped study's name.
        data: A dataset directory, a dataset YAML or an annotation file. Default: the study's.
        profile: ``paper`` trains the configs unchanged; ``quick`` shortens them for a CPU. Default: the study's.
        seeds: The number of runs of each row, on each fold. Default: the study's.
        folds: Cross-validate on this many folds, or on one for each group with ``leave-one-out``.
        by: The groups of the folds: the images of one directory (``folder``) or of one day (``date``).
        groups: A CSV file with an image column and a group column. Default: the dataset's ``groups.csv``, if any.
        epochs: The number of epochs, for every row whose options do not set it.
        img_size: The edge length of the network input in pixels, for every row whose options do not set it.
        tile: As for ``train``, for every row whose options do not set ``tile_size``.
        batch_size: The number of images in an optimizer step, for every row whose options do not set it.
        format: The annotation format to read, if the dataset directory has several.
        class_map: Rename classes, as ``OLD=NEW``. Classes with the same new name become one.
        classes: Keep only these classes, named as after the renaming. Other objects become background.
        cfg_options: Other settings for all rows, by dotted key.
        devices: ``cpu``, ``mps``, ``cuda`` or ``cuda:N``; each trains one run at a time. Default: every GPU, or else
            the CPU.
        out: The directory of the results and the report. Default: ``work_dirs/studies/NAME-PROFILE``.
        work_dir: The directory of the runs, which studies can share. Default: ``work_dirs/studies/runs``.
        dry_run: Estimate the duration, without training or writing anything.

    Returns:
        Each row's scores, differences from the baseline and costs, each claim's outcome, and the output paths. A
        failed run raises no exception: its message is in its row's ``failures``.
    """
    require_training_stack('A study')
    from mmagri.studies.schema import read_study

    # Validate the file before the slow import of torch.
    data, groups = (path and os.fspath(path) for path in (data, groups))
    data_keys = dict(data=data, format=format, class_map=class_map, classes=classes)
    settings = read_study(study, profile=profile, seeds=seeds, folds=folds, by=by, groups=groups, **data_keys)

    from mmagri.apis.predict import load_model
    from mmagri.config.loader import convert_tile_argument, merge_options
    from mmagri.studies.executor import execute_study
    from mmagri.studies.planner import plan_study

    flags = dict(epochs=epochs, img_size=img_size, tile_size=convert_tile_argument(tile), batch_size=batch_size)
    overrides = merge_options(flags, cfg_options or {})
    store_directory = Path(work_dir or _DEFAULT_DIRECTORY / 'runs').resolve()
    output_directory = Path(out or _DEFAULT_DIRECTORY / f'{settings.name}-{settings.profile}').resolve()
    plan = plan_study(settings, overrides, devices, store_directory, output_directory, load_model)
    return execute_study(plan, output_directory, dry_run)
