"""RepConv: parallel branches in training, one 3x3 convolution after fusion (Ding et al. 2021, RepVGG)."""

from mmyolo.models.layers import RepVGGBlock
from mmyolo.registry import MODELS

from mmagri.models.layers.conv import YOLO_ACT, YOLO_NORM


@MODELS.register_module()
class RepConv(RepVGGBlock):
    """``act(BN(conv3x3(x)) + BN(conv1x1(x)) + BN(x))``, with equal input and output channels.

    Args:
        in_channels: Input and output channels.
        identity: Keep the third branch. ESPPD-YOLO has it; YOLOv9 and RT-DETR do not.
        norm_cfg: The BatchNorm of each branch.
        act_cfg: The activation after the sum.
    """

    def __init__(
        self, in_channels: int, identity: bool = True, norm_cfg: dict = YOLO_NORM, act_cfg: dict = YOLO_ACT
    ) -> None:
        super().__init__(in_channels, in_channels, norm_cfg=norm_cfg, act_cfg=act_cfg, use_bn_first=identity)
