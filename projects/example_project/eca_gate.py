"""A module from outside mmagri: Efficient Channel Attention (Wang et al. 2020)."""

from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmagri.engine.allowed_parts import allow_model_part


@allow_model_part  # allows the type in checkpoints
@MODELS.register_module()  # makes the type available to configs
class ECAGate(nn.Module):
    """Scale each channel by a weight computed from the means of its neighboring channels.

    Args:
        in_channels: Passed by the backbone to every gate; unused here.
        kernel_size: Number of neighboring channels; odd.
    """

    def __init__(self, in_channels: int, kernel_size: int = 3) -> None:
        super().__init__()
        if kernel_size % 2 == 0:
            raise ValueError(f'kernel_size must be odd, got {kernel_size}')
        self.conv = nn.Conv1d(1, 1, kernel_size, padding=kernel_size // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """Gate features of shape (B, C, H, W); the shape is preserved."""
        weights = self.conv(x.mean(dim=(2, 3)).unsqueeze(1)).sigmoid()  # (B, 1, C)
        return x * weights.reshape(*x.shape[:2], 1, 1)
