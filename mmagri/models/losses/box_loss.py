"""The base class of the IoU losses, and their box geometry."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

EPS = 1e-7


def compute_paired_iou(first_xyxy: Tensor, second_xyxy: Tensor) -> Tensor:
    """Return the row-wise IoU (N,) of two sets of xyxy boxes (N, 4)."""
    top_left = torch.maximum(first_xyxy[:, :2], second_xyxy[:, :2])
    bottom_right = torch.minimum(first_xyxy[:, 2:], second_xyxy[:, 2:])
    intersection = _compute_area((bottom_right - top_left).clamp(min=0))
    first_area, second_area = (_compute_area(boxes[:, 2:] - boxes[:, :2]) for boxes in (first_xyxy, second_xyxy))
    return intersection / (first_area + second_area - intersection + EPS)


def compute_box_centers(boxes_xyxy: Tensor) -> Tensor:
    """Return the centers (N, 2) of xyxy boxes (N, 4)."""
    return (boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2


def _compute_area(sizes: Tensor) -> Tensor:
    return sizes[:, 0] * sizes[:, 1]


class BoxLoss(nn.Module, ABC):
    """A weighted sum of per-box losses in float32, for ``loss_bbox`` of the YOLOv8 and Sprout heads.

    A subclass implements :meth:`per_box` and is registered with ``@MODELS.register_module()``.

    Args:
        loss_weight: Scale factor of the summed loss.
    """

    def __init__(self, loss_weight: float = 7.5) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    @abstractmethod
    def per_box(self, pred_xyxy: Tensor, target_xyxy: Tensor) -> Tensor:
        """Return the unweighted loss (N,) of each pair of boxes (N, 4).

        Sprout's head passes input pixels, and ``pred_xyxy`` may have a negative width or height. YOLOv8's head passes
        multiples of each level's stride.
        """

    def compute_padded_losses(self, pred_xyxy: Tensor, target_xyxy: Tensor, valid: Tensor) -> Tensor:
        """Return :meth:`per_box` of pairs that are padding where the (N,) ``valid`` is False.

        A subclass that computes statistics over the pairs overrides this to exclude the padding.
        """
        return self.per_box(pred_xyxy, target_xyxy)

    def forward(
        self, pred: Tensor, target: Tensor, weight: Tensor | None = None, valid: Tensor | None = None
    ) -> Tensor:
        """Sum the loss of xyxy boxes (N, 4), each times its ``weight`` (N,) or (N, 1).

        With static shapes, ``valid`` (N,) is False for padding, whose ``weight`` must be zero.
        """
        boxes = pred.float(), target.float()
        losses = self.per_box(*boxes) if valid is None else self.compute_padded_losses(*boxes, valid)
        if weight is not None:
            losses = losses * weight.flatten()
        return self.loss_weight * losses.sum()
