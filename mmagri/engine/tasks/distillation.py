"""Feature distillation: the detector also learns to reproduce a teacher's feature maps."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmagri.checkpoint.format import load_checkpoint
from mmagri.config.schema import round_input_size
from mmagri.datasets.batch import Batch
from mmagri.engine.tasks.base import TASKS
from mmagri.engine.tasks.detection import DetectionTask
from mmagri.models.fusion import fuse_model

_MIN_ZOOM, _MAX_ZOOM = 0.5, 2.5  # the teacher's cost grows with the square


@TASKS.register_module()
class DistillationTask(DetectionTask):
    """Adds the squared error between standardized feature maps (Cao et al. 2022, PKD) to the detector's losses.

    Standardizing makes the loss independent of the teacher's architecture. Each level of the detector is projected to
    the channels of the teacher's level with the closest resolution. Its input has its own scale.

    Args:
        teacher: The teacher's checkpoint or work dir.
        img_size: The detector's input size, in pixels.
        tile_size: The run's tile size; None for whole images.
        image_size: The (height, width) of a typical training image.
        loss_weight: The weight of the mean error of an image.
        **kwargs: As for :class:`TrainingTask`.
    """

    def __init__(
        self,
        teacher: str,
        img_size: int,
        tile_size: int | None,
        image_size: tuple[int, int],
        loss_weight: float = 6,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        checkpoint, self.loss_weight = load_checkpoint(teacher), loss_weight
        self.set_teacher(fuse_model(checkpoint.build_model()))
        self.teacher_info = info = checkpoint.info
        zoom = np.clip(info.get_scale(image_size) * (tile_size or max(image_size)) / img_size, _MIN_ZOOM, _MAX_ZOOM)
        self.teacher_size = round_input_size(round(zoom * img_size), info.stride, info.min_size)
        images, was_training = torch.zeros(1, 3, img_size, img_size), self.model.training
        with torch.no_grad():
            targets = self._compute_targets(images)
            levels = self.model.eval().extract_feat(images.to(next(self.model.parameters()).device))
        self.model.train(was_training)
        self._target_indices = [
            int(np.argmin([abs(math.log(target.shape[-1] / level.shape[-1])) for target in targets]))
            for level in levels
        ]
        self.adapters = nn.ModuleList(
            nn.Conv2d(level.shape[1], targets[index].shape[1], 1, bias=False)
            for level, index in zip(levels, self._target_indices, strict=True)
        )

    @torch.no_grad()
    def _compute_targets(self, images: Tensor) -> Sequence[Tensor]:
        if images.shape[-1] != self.teacher_size:
            images = F.interpolate(images.float(), self.teacher_size, mode='bilinear', antialias=True)
        inputs = self.teacher.data_preprocessor(dict(inputs=images))['inputs']
        return self.teacher.extract_feat(inputs.contiguous(memory_format=torch.channels_last))

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        levels: list[Tensor] = []
        source = self.model.neck if self.model.with_neck else self.model.backbone
        with source.register_forward_hook(lambda module, inputs, outputs: levels.extend(outputs)):
            losses = super().forward(batch)
        targets, errors = self._compute_targets(batch.images), []
        for level, adapter, index in zip(levels, self.adapters, self._target_indices, strict=True):
            target = F.interpolate(targets[index].float(), level.shape[2:], mode='bilinear', antialias=True)
            differences = _standardize_features(adapter(level).float()) - _standardize_features(target)
            errors.append(differences.square().mean(dim=(1, 2, 3)))
        return losses | dict(loss_distill=self.loss_weight * self.reduce_loss(torch.stack(errors).mean(dim=0)))


def _standardize_features(features: Tensor) -> Tensor:
    """Return (B, C, H, W) ``features`` with zero mean and unit variance in each channel."""
    variance, mean = torch.var_mean(features, dim=(0, 2, 3), correction=0, keepdim=True)
    return (features - mean) * (variance + 1e-5).rsqrt()
