"""Training."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from mmagri.core.arguments import normalize_arguments
from mmagri.core.framework_lock import lock_framework
from mmagri.core.packages import require_training_stack
from mmagri.structures.results.training import TrainResult


@lock_framework()
@normalize_arguments
def train(
    config: str | os.PathLike[str],
    data: str | os.PathLike[str] | None = None,
    *,
    epochs: int | None = None,
    img_size: int | None = None,
    tile: int | str | None = None,
    time_budget: float | str | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    weights: str | os.PathLike[str] | None = None,
    unlabeled: str | os.PathLike[str] | None = None,
    teacher: str | os.PathLike[str] | None = None,
    work_dir: str | os.PathLike[str] | None = None,
    resume: bool = False,
    recipe: str | None = None,
    amp: bool = False,
    auto_scale_lr: bool = False,
    format: str | None = None,
    class_map: Mapping[str, str] | None = None,
    classes: Sequence[str] | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    launcher: str = 'none',
) -> TrainResult | None:
    """Train a detector and score it.

    Args:
        config: A config file, or the name of a shipped config such as ``sprout_quick``.
        data: A dataset directory, dataset YAML or annotation file, or ``generated``; by default the config's.
        epochs: The number of epochs; by default the config's.
        img_size: The network's input size in pixels; by default the config's.
        tile: Train on windows of this many image pixels, each resized to the input size. ``auto`` chooses from the
            sizes of the objects, and ``off`` uses whole images. Default: ``auto`` for the quick recipes, else ``off``.
        time_budget: Shorten the run so that the command ends within this time, such as ``90s``, ``6m`` or ``1.5h``.
        batch_size: Images per step, over all processes; by default the config's.
        seed: Seeds the weights, the image order and the augmentation; by default the config's.
        weights: The path or URL of an mmagri or OpenMMLab checkpoint to fine-tune; by default the config's load_from.
        unlabeled: A directory of images without labels, which the model labels and also trains on.
        teacher: An mmagri checkpoint or work dir to distill. It also labels the ``unlabeled`` images.
        work_dir: The run's directory; by default a new one under ``work_dirs/``.
        resume: Continue the run in the work dir after its last finished epoch.
        recipe: Replaces the config's optimizer, schedule and augmentation; ``quick`` suits a run of minutes.
        amp: Use mixed precision even on a CPU that only emulates it. Elsewhere it is the default.
        auto_scale_lr: Scale the learning rate by the batch size over the config's own, or over its
            ``auto_scale_lr.base_batch_size``.
        format: The label format. Required only where a directory has two formats that disagree.
        class_map: Rename classes, as ``OLD=NEW``. Classes with the same new name become one.
        classes: Keep only these classes, named as after the renaming. Other objects become background.
        cfg_options: Other settings by dotted key, such as ``optimizer.lr=0.001``.
        launcher: Pass ``pytorch`` when torchrun starts several processes.

    Returns:
        The scores and paths of the run. Under torchrun, None on ranks above 0.
    """
    start_time_s = time.monotonic()
    require_training_stack('Training')
    from mmagri.config.loader import convert_tile_argument, load_config, merge_options
    from mmagri.engine.distributed import join_process_group
    from mmagri.engine.resume import resolve_resume
    from mmagri.engine.train import run_training
    from mmagri.structures.classes import ClassSelection

    class_selection = ClassSelection.parse(class_map, classes)
    data = None if data is None else os.fspath(data)
    arguments: dict[str, Any] = dict(data=data, epochs=epochs, img_size=img_size, batch_size=batch_size, seed=seed)
    arguments |= dict(
        tile_size=convert_tile_argument(tile), time_budget=time_budget, unlabeled=unlabeled, teacher=teacher
    )
    arguments |= {
        'optim_wrapper.type': 'AmpOptimWrapper' if amp else None,
        'auto_scale_lr.enable': auto_scale_lr or None,
    }
    settings = load_config(config, merge_options(arguments, cfg_options or {}), recipe)
    work_dir, resume = resolve_resume(settings, work_dir, resume)
    with join_process_group(launcher, settings.machine.device):
        weights = None if weights is None else os.fspath(weights)
        return run_training(settings, format, weights, work_dir, resume, start_time_s, class_selection)
