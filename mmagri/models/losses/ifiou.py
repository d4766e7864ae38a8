"""IFIoU, ESPPD-YOLO's box loss, which combines Inner-IoU (Zhang et al. 2023) and Focaler-IoU (Zhang and Zhang 2024).

As in the paper's equation there is no distance term, so the gradient is zero if the scaled boxes do not overlap. The
paper does not specify ``ratio``, ``lower`` or ``upper``; the defaults are the customary values.
"""

import torch
from mmyolo.registry import MODELS
from torch import Tensor

from mmagri.models.losses.box_loss import BoxLoss, compute_box_centers, compute_paired_iou


@MODELS.register_module()
class IFIoULoss(BoxLoss):
    """``1 - clamp((inner_iou - lower) / (upper - lower), 0, 1)``, where ``inner_iou`` is the scaled boxes' IoU.

    Args:
        ratio: Scale factor of each box's width and height, about its own center.
        lower: The IoU at and below which the loss is 1; the paper's d.
        upper: The IoU at and above which the loss is 0; the paper's u.
        loss_weight: Scale factor of the summed loss.
    """

    def __init__(self, ratio: float = 0.7, lower: float = 0.0, upper: float = 0.95, loss_weight: float = 7.5) -> None:
        super().__init__(loss_weight)
        if not ratio > 0:
            raise ValueError(f'ratio must be above 0, got {ratio}')
        if not 0 <= lower < upper <= 1:
            raise ValueError(f'lower and upper must satisfy 0 <= lower < upper <= 1, got {lower} and {upper}')
        self.ratio, self.lower, self.upper = ratio, lower, upper

    def per_box(self, pred_xyxy: Tensor, target_xyxy: Tensor) -> Tensor:
        """Return the unweighted loss (N,) of each pair of boxes (N, 4)."""
        inner_iou = compute_paired_iou(self._scale_boxes(pred_xyxy), self._scale_boxes(target_xyxy))
        return 1 - ((inner_iou - self.lower) / (self.upper - self.lower)).clamp(0, 1)

    def _scale_boxes(self, boxes_xyxy: Tensor) -> Tensor:
        centers, half_sizes = (
            compute_box_centers(boxes_xyxy),
            (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]) * (self.ratio / 2),
        )
        return torch.cat([centers - half_sizes, centers + half_sizes], dim=1)


@MODELS.register_module()
class InnerIoULoss(IFIoULoss):
    """``1 - inner_iou``. See :class:`IFIoULoss` for arguments."""

    def __init__(self, ratio: float = 0.7, loss_weight: float = 7.5) -> None:
        super().__init__(ratio, 0.0, 1.0, loss_weight)


@MODELS.register_module()
class FocalerIoULoss(IFIoULoss):
    """``1 - clamp((IoU - lower) / (upper - lower), 0, 1)``. See :class:`IFIoULoss` for arguments."""

    def __init__(self, lower: float = 0.0, upper: float = 0.95, loss_weight: float = 7.5) -> None:
        super().__init__(1.0, lower, upper, loss_weight)
