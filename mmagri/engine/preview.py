"""Show what a run would do, without training."""

import os
import tempfile
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope
from mmengine.runner import Runner, set_random_seed

from mmagri.compat.runner import preserve_process_state
from mmagri.config.loader import load_config
from mmagri.core.logging import logger
from mmagri.datasets.batch import Batch
from mmagri.engine.planning import RunPlan, plan_run
from mmagri.engine.preflight import build_planned_dataset
from mmagri.io.drawing import draw_boxes, get_class_color
from mmagri.reports.image_grid import GRID_COLUMN_COUNT, save_grid

_MAX_CAPTIONS = 8  # more would occlude the plants


def preview_plan(config: str | os.PathLike[str], overrides: Mapping[str, Any], recipe: str | None = None) -> RunPlan:
    """Return the plan of a run whose work dir is never created. The arguments are those of ``load_config``."""
    settings = load_config(config, overrides, recipe).replace_values(load_from=None)
    with preserve_process_state(), tempfile.TemporaryDirectory() as directory:
        plan = plan_run(settings, None, None, directory, resume=False, world_size=1)
    logger.info(f'Plan: {plan.runner_cfg.model_info.plan.reason}')
    return plan


def load_batches(plan: RunPlan, batch_count: int, epoch: int = 0) -> list[Batch]:
    """Return the first training batches of the zero-based ``epoch``, after the task's batch transforms."""
    cfg = plan.runner_cfg.to_dict()
    loader_cfg = cfg['train_dataloader'] | dict(num_workers=0, persistent_workers=False)
    with preserve_process_state(), DefaultScope.overwrite_default_scope(cfg['default_scope']):
        set_random_seed(plan.settings.seed)
        loader_cfg['dataset'] = build_planned_dataset(loader_cfg['dataset'], plan.dataset)
        loader = Runner.build_dataloader(loader_cfg, plan.settings.seed)
        loader.sampler.set_epoch(epoch)
        transform_batch = Compose((cfg['train_cfg']['step']['task'] or {}).get('batch_transforms'))
        return list(map(transform_batch, islice(loader, batch_count)))


def save_batch(path: Path, batch: Batch, classes: tuple[str, ...]) -> None:
    """Save the images of ``batch`` with their boxes as a grid, at the resolution of the network input."""
    cells = []
    images = batch.images.permute(0, 2, 3, 1).clamp(0, 255).byte().contiguous().numpy()
    for image, boxes, labels, valid in zip(images, batch.boxes, batch.labels, batch.valid, strict=True):
        class_indices = labels[valid].tolist()
        captions = [classes[index] for index in class_indices] if len(class_indices) <= _MAX_CAPTIONS else None
        cells.append(draw_boxes(image, boxes[valid].numpy(), list(map(get_class_color, class_indices)), captions))
    column_count = min(GRID_COLUMN_COUNT, len(cells))
    cells += [np.full_like(cells[0], 255)] * (-len(cells) % column_count)
    save_grid(
        path,
        [
            (f'Samples {start + 1} to {min(start + column_count, len(batch))}', cells[start : start + column_count])
            for start in range(0, len(cells), column_count)
        ],
    )
