"""Keep Faster R-CNN's RoI coordinates in float32 under mixed precision."""

from collections.abc import Sequence

from mmdet.models.roi_heads import SingleRoIExtractor
from mmyolo.registry import MODELS
from torch import Tensor


@MODELS.register_module()
class FloatRoIExtractor(SingleRoIExtractor):
    """``SingleRoIExtractor`` casts RoIs to the feature dtype, and bfloat16 has a 4 px resolution above 512."""

    def forward(self, feats: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None) -> Tensor:
        """Return the features of ``rois`` (N, 5): the image index, then xyxy in input pixels."""
        return super().forward([level.float() for level in feats], rois, roi_scale_factor)
