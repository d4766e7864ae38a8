"""SSD's head, with a fix for prediction."""

from mmdet.models.dense_heads import SSDHead
from mmyolo.registry import MODELS


@MODELS.register_module()
class AgriSSDHead(SSDHead):
    """MMDetection 3.3's prediction code reads ``loss_cls``, which its ``SSDHead`` never sets."""

    loss_cls = None
