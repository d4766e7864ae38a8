"""Wise-IoU (Tong et al. 2023), the box loss of YOLO-EV."""

import torch
from mmyolo.registry import MODELS
from torch import Tensor

from mmagri.models.losses.box_loss import EPS, BoxLoss, compute_box_centers, compute_paired_iou


@MODELS.register_module()
class WiseIoULoss(BoxLoss):
    """``1 - IoU`` with distance attention (v1) and a focusing weight (v2 and v3).

    v1 is ``(1 - IoU) * exp(d ** 2 / c ** 2)``, where ``d`` is the center distance and ``c`` the detached diagonal of
    the enclosing box. With ``beta`` the ratio of ``1 - IoU`` to its running mean, v2 multiplies v1 by ``sqrt(beta)``,
    and v3 by ``beta / (delta * alpha ** (beta - delta))``, which down-weights both easy boxes and outliers.

    The running mean is a buffer, so it is checkpointed. It is not synchronized: the head skips this loss in a process
    with no boxes, so a collective operation here could deadlock.

    Args:
        version: 1, 2 or 3.
        alpha: How fast v3's weight falls for outliers.
        delta: The ``beta`` at which v3's falling weight is 1.
        momentum: Weight of each training step in the running mean. The original's, near 1e-4, would take over
            100 epochs to converge on a thousand images.
        loss_weight: Scale factor of the summed loss.
    """

    running_mean: Tensor

    def __init__(
        self, version: int = 3, alpha: float = 1.9, delta: float = 3.0, momentum: float = 0.01, loss_weight: float = 7.5
    ) -> None:
        super().__init__(loss_weight)
        if version not in (1, 2, 3):
            raise ValueError(f'version must be 1, 2 or 3, got {version!r}')
        if not (alpha > 0 and delta > 0 and 0 <= momentum <= 1):
            raise ValueError(
                f'alpha and delta must be above 0 and momentum from 0 to 1, got {alpha}, {delta}, {momentum}'
            )
        self.version, self.alpha, self.delta, self.momentum = version, alpha, delta, momentum
        self.register_buffer('running_mean', torch.tensor(1.0))

    def compute_padded_losses(self, pred_xyxy: Tensor, target_xyxy: Tensor, valid: Tensor) -> Tensor:
        """Return :meth:`per_box`, with the running mean updated only from the ``valid`` pairs."""
        return self.per_box(pred_xyxy, target_xyxy, valid)

    def per_box(self, pred_xyxy: Tensor, target_xyxy: Tensor, valid: Tensor | None = None) -> Tensor:
        """Return the unweighted loss (N,) of each box pair (N, 4). In training, update the running mean first."""
        iou_loss = 1 - compute_paired_iou(pred_xyxy, target_xyxy)
        enclosing_size = torch.maximum(pred_xyxy[:, 2:], target_xyxy[:, 2:]) - torch.minimum(
            pred_xyxy[:, :2], target_xyxy[:, :2]
        )
        squared_distance = (compute_box_centers(pred_xyxy) - compute_box_centers(target_xyxy)).square().sum(dim=1)
        distance_ratio = squared_distance / (enclosing_size.detach().square().sum(dim=1) + EPS)
        loss = iou_loss * distance_ratio.clamp(max=1).exp()  # only an inverted box exceeds 1, and it can overflow
        if self.training:
            # An empty batch or an overflow gives NaN, which must not enter the running mean.
            values = iou_loss.detach()
            batch_mean = values.mean() if valid is None else values.where(valid, 0).sum() / valid.sum()
            self.running_mean.lerp_(torch.where(batch_mean.isfinite(), batch_mean, self.running_mean), self.momentum)
        if self.version == 1:
            return loss
        beta = iou_loss.detach().clamp(min=0) / self.running_mean.clamp(min=EPS)
        return loss * (beta.sqrt() if self.version == 2 else beta / (self.delta * self.alpha ** (beta - self.delta)))
