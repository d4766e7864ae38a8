"""The neck of YOLO-EV."""

from mmyolo.registry import MODELS
from torch import nn

from mmagri.models.layers.c2 import C2
from mmagri.models.necks.pan import PAN


@MODELS.register_module()
class C2PAN(PAN):
    """:class:`PAN` with C2 blocks."""

    def build_fusion(self, in_channels: int, level: int) -> nn.Module:
        """Build a C2 block."""
        return C2(in_channels, self.out_channels[level], self.num_blocks, **self.layer_cfg)
