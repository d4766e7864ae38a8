"""The YOLOv5 and YOLOv7 heads, with correct scores for single-class datasets.

With one class, their losses never train the class logit, but prediction multiplies the objectness by its sigmoid. The
score would then depend on weights left over from initialization or from the pretrained checkpoint.
"""

from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout

import torch
from mmyolo.models.dense_heads import YOLOv5Head, YOLOv7Head
from mmyolo.registry import MODELS
from torch import Tensor

_SINGLE_CLASS_LOGIT = 15.0  # its sigmoid is just below 1 in float32, and YOLOv7's assigner divides by the difference


@MODELS.register_module()
class AgriYOLOv5Head(YOLOv5Head):
    """``YOLOv5Head`` whose score equals the objectness if ``num_classes`` is 1."""

    def special_init(self) -> None:
        """Suppress the single-class notice that ``YOLOv5Head`` prints to stdout."""
        with redirect_stdout(None) if self.num_classes == 1 else nullcontext():
            super().special_init()

    def forward(self, x: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """Return each level's class logits, box terms and objectness logits."""
        class_logits, boxes, objectness = super().forward(x)
        if self.num_classes == 1:
            class_logits = [torch.full_like(level, _SINGLE_CLASS_LOGIT) for level in class_logits]
        return class_logits, boxes, objectness


@MODELS.register_module()
class AgriYOLOv7Head(YOLOv7Head, AgriYOLOv5Head):
    """``YOLOv7Head`` whose score equals the objectness if ``num_classes`` is 1."""
