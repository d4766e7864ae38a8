"""YOLOv6's backbone, with a stem that can be trained on a CPU."""

from mmyolo.models.backbones import YOLOv6CSPBep
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmagri.models.backbones.plugins import StagePluginMixin


def _subsample_input(module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0][:, :, ::2, ::2]


@MODELS.register_module()
class AgriYOLOv6CSPBep(StagePluginMixin, YOLOv6CSPBep):
    """An equivalent ``YOLOv6CSPBep`` whose stem subsamples the input instead of striding its 1x1 convolution.

    In PyTorch 2.14 on a CPU, the weight gradient of a strided 1x1 convolution with at most 8 ``channels_last`` input
    channels writes out of bounds and crashes the process.
    """

    def build_stem_layer(self) -> nn.Module:
        """Build the stem, with the same state dict keys as MMYOLO's."""
        stem = super().build_stem_layer()
        if hasattr(stem, 'rbr_1x1'):
            stem.rbr_1x1.conv.stride = (1, 1)
            stem.rbr_1x1.register_forward_pre_hook(_subsample_input)
        return stem
