"""RT-DETR's loss on one set of predictions: varifocal, L1 and GIoU."""

from collections.abc import Sequence

import torch
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_overlaps
from mmyolo.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F


@MODELS.register_module()
class RTDETRLoss(nn.Module):
    """Sum the three loss terms over a batch, given the matches between queries and ground-truth boxes.

    MMDetection's ``VarifocalLoss`` is not used, because it does not detach its weight.

    Args:
        cls_weight: Weight of the varifocal term.
        l1_weight: Weight of the L1 distance between boxes as center and size.
        giou_weight: Weight of one minus GIoU.
    """

    def __init__(self, cls_weight: float = 1.0, l1_weight: float = 5.0, giou_weight: float = 2.0) -> None:
        super().__init__()
        self.cls_weight, self.l1_weight, self.giou_weight = cls_weight, l1_weight, giou_weight

    def forward(
        self, logits: Tensor, boxes_cxcywh: Tensor, matched: Sequence[Tensor], labels: Tensor, gt_boxes_cxcywh: Tensor
    ) -> Tensor:
        """Return the weighted class, L1 and GIoU sums as a tensor of three.

        Args:
            logits: (B, Q, classes).
            boxes_cxcywh: (B, Q, 4), normalized to the input size.
            matched: The image and the query of each of M matches, as two (M,) indices. All others are background.
            labels: (M,) ground-truth class indices.
            gt_boxes_cxcywh: (M, 4) ground-truth boxes.
        """
        image_indices, query_indices = matched
        matched_boxes = boxes_cxcywh[image_indices, query_indices]
        box_pairs_xyxy = bbox_cxcywh_to_xyxy(matched_boxes), bbox_cxcywh_to_xyxy(gt_boxes_cxcywh)
        # Areas are fractions of the input, where the default eps of 1e-6 is the area of a small plant.
        iou, giou = (bbox_overlaps(*box_pairs_xyxy, mode=mode, is_aligned=True, eps=1e-12) for mode in ('iou', 'giou'))

        target = torch.zeros_like(logits)
        weight = 0.75 * logits.detach().sigmoid().square()
        target[image_indices, query_indices, labels] = weight[image_indices, query_indices, labels] = iou.detach()
        varifocal = F.binary_cross_entropy_with_logits(logits, target, weight, reduction='sum')
        l1 = (matched_boxes - gt_boxes_cxcywh).abs().sum()
        return torch.stack([self.cls_weight * varifocal, self.l1_weight * l1, self.giou_weight * (1 - giou).sum()])
