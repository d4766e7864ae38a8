"""Sprout's head: classification and regression share layers, and a box is regressed directly as four distances."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from mmengine.dist import get_world_size
from mmengine.model import BaseModule
from mmengine.structures import InstanceData
from mmyolo.models.dense_heads import YOLOv5Head
from mmyolo.registry import MODELS, TASK_UTILS
from torch import Tensor, nn

from mmagri.models.layers.conv import RELU, build_conv_module
from mmagri.models.task_modules.positives import Targets, assign_positives, decode_levels, flatten_levels
from mmagri.structures.boxes import run_truncated_nms

_INITIAL_SCORE = 0.01
_INITIAL_DISTANCE = 1.5  # in strides


@MODELS.register_module()
class SproutHeadModule(BaseModule):
    """Per level, ``depth`` 3x3 convolutions followed by 1x1 classification and regression convolutions.

    Args:
        num_classes: Number of classes.
        in_channels: Channels of each level, finest first.
        depths: Number of 3x3 convolutions on each level.
        featmap_strides: The stride of each level.
        init_cfg: MMEngine's weight initialization config.
    """

    def __init__(
        self,
        num_classes: int,
        in_channels: Sequence[int],
        depths: Sequence[int],
        featmap_strides: Sequence[int] = (8, 16, 32),
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.num_classes, self.featmap_strides = num_classes, featmap_strides
        self.towers = nn.ModuleList(
            nn.Sequential(*(build_conv_module(width, width, 3, act_cfg=RELU) for _ in range(depth)))
            for width, depth in zip(in_channels, depths, strict=True)
        )
        self.cls_preds = nn.ModuleList(
            _build_prediction_conv(width, num_classes, math.log(_INITIAL_SCORE)) for width in in_channels
        )
        self.reg_preds = nn.ModuleList(_build_prediction_conv(width, 4, _INITIAL_DISTANCE) for width in in_channels)

    def forward(self, levels: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Return per-level class logits (B, num_classes, H, W) and box edge distances in strides (B, 4, H, W)."""
        features = [tower(level) for tower, level in zip(self.towers, levels, strict=True)]
        logits = [conv(feature) for conv, feature in zip(self.cls_preds, features, strict=True)]
        return logits, [conv(feature) for conv, feature in zip(self.reg_preds, features, strict=True)]


def _build_prediction_conv(in_channels: int, out_channels: int, initial_bias: float) -> nn.Conv2d:
    conv = nn.Conv2d(in_channels, out_channels, 1)
    nn.init.normal_(conv.weight, std=0.01)
    nn.init.constant_(conv.bias, initial_bias)  # type: ignore[arg-type]
    return conv


@MODELS.register_module()
class SproutHead(YOLOv5Head):
    """Train :class:`SproutHeadModule` with task-aligned assignment. Prediction is inherited from MMYOLO.

    Args:
        side_weight: Weight of the L1 loss on box edges, relative to the target's size. Unlike an IoU loss, it has a
            gradient for a box that does not overlap its target or has a negative size.
        **kwargs: ``head_module``, ``prior_generator``, ``bbox_coder``, ``loss_cls``, ``loss_bbox``, ``train_cfg`` and
            ``test_cfg``, as for ``YOLOv8Head``.
    """

    def __init__(self, side_weight: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.side_weight, self.loss_obj = side_weight, None

    def special_init(self) -> None:
        """Build the assigner instead of YOLOv5's anchor tables."""
        if self.train_cfg:
            self.assigner = TASK_UTILS.build(self.train_cfg.assigner)

    def _bbox_post_process(self, results: InstanceData, cfg: Any, with_nms: bool = True, **kwargs: Any) -> InstanceData:
        """Skip the candidates that cannot be among the first ``max_per_img``. They are in descending order of score."""
        post_process = partial(super()._bbox_post_process, cfg=cfg, with_nms=with_nms, **kwargs)
        if not (with_nms and len(results) and cfg.max_per_img > 0 and cfg.nms.get('type', 'nms') == 'nms'):
            return post_process(results)
        return run_truncated_nms(lambda length: post_process(results[:length]), len(results), cfg.max_per_img)

    def loss_by_feat(
        self, logits: Sequence[Tensor], distances: Sequence[Tensor], targets: Targets, *_: Any
    ) -> dict[str, Tensor]:
        """Return the classification, IoU and edge (``loss_side``) losses, each summed over the global batch."""
        scores, (priors, boxes) = flatten_levels(logits), decode_levels(self, distances)
        target_scores, positives = assign_positives(self.assigner, boxes, scores, priors, targets)
        target_boxes, weights = positives.target_boxes, positives.weights
        target_sizes = (target_boxes[:, 2:] - target_boxes[:, :2]).mean(dim=1, keepdim=True)
        edge_errors = (positives.pred_boxes - target_boxes).abs() / target_sizes
        losses = dict(
            loss_cls=self.loss_cls(scores, target_scores).sum(),
            loss_bbox=positives.compute_box_loss(self.loss_bbox),
            loss_side=self.side_weight * (edge_errors * weights).sum(),
        )
        scale = len(scores) * get_world_size() / weights.sum().clamp(min=1)
        return {name: loss * scale for name, loss in losses.items()}
