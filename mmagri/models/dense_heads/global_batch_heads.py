"""The YOLOv3 and YOLOv6 heads, with gradients that are independent of the world size.

``batch_size`` is the global batch size, and gradients are averaged over processes. A summed loss must therefore be
multiplied by the world size, which ``YOLOV3Head`` omits; a mean must not be, but ``YOLOv6Head`` does so.
"""

from typing import Any

from mmdet.models.dense_heads import YOLOV3Head
from mmengine.dist import get_world_size
from mmyolo.models.dense_heads import YOLOv6Head
from mmyolo.registry import MODELS
from torch import Tensor


@MODELS.register_module()
class AgriYOLOv3Head(YOLOV3Head):
    """``YOLOV3Head``, whose loss is the sum over the global batch."""

    def loss_by_feat(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        """Return each loss, summed over the levels."""
        losses = super().loss_by_feat(*args, **kwargs)
        return {name: sum(levels) * get_world_size() for name, levels in losses.items()}


@MODELS.register_module()
class AgriYOLOv6Head(YOLOv6Head):
    """``YOLOv6Head``, whose loss is the mean over the global batch."""

    def loss_by_feat(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        """Return the class and box losses."""
        return {name: loss / get_world_size() for name, loss in super().loss_by_feat(*args, **kwargs).items()}
