"""EMO's attention over strided windows (Zhang et al. 2023).

Every tensor has the batch as its first dimension and at most five dimensions, as NCNN requires.
"""

import torch.nn.functional as F
from torch import Tensor, nn


class StridedWindowAttention(nn.Module):
    """Self-attention within groups of ``window_size`` squared pixels, sampled at a stride over the feature map.

    The input is zero-padded on the right and bottom to ``window_size`` times (rows, columns), and pixel (r, c)
    is in group (r mod rows, c mod columns). The values are the input itself, and padding is not masked.

    Args:
        in_channels: Input and output channels; a multiple of ``head_channels``.
        head_channels: Channels of one head.
        window_size: Pixels of a group along each axis.
    """

    def __init__(self, in_channels: int, head_channels: int, window_size: int = 7) -> None:
        super().__init__()
        if in_channels % head_channels:
            raise ValueError(f'in_channels must be a multiple of head_channels ({head_channels}), got {in_channels}')
        self.head_channels = head_channels
        self.window_size = window_size
        self.query = nn.Linear(in_channels, in_channels)
        self.key = nn.Linear(in_channels, in_channels)

    def forward(self, x: Tensor) -> Tensor:
        """Attend over features of shape (B, C, H, W); the shape is preserved."""
        batch_size, channels, height, width = x.shape
        size = self.window_size
        rows, columns = (height + size - 1) // size, (width + size - 1) // size
        x = F.pad(x, (0, size * columns - width, 0, size * rows - height))

        x = x.permute(0, 2, 3, 1).reshape(batch_size, size, rows, size, columns * channels)
        tokens = x.transpose(2, 3).reshape(batch_size, -1, channels)  # (B, size * size * groups, C)
        query, key, value = (
            projection.reshape(batch_size, size * size, -1, self.head_channels).transpose(
                1, 2
            )  # (B, groups * heads, size², d)
            for projection in (self.query(tokens), self.key(tokens), tokens)
        )
        if query.is_cpu and query.element_size() == 2:  # the fused 16-bit CPU kernel is ten times slower
            attended = (query * self.head_channels**-0.5 @ key.transpose(2, 3)).softmax(dim=3) @ value
        else:
            attended = F.scaled_dot_product_attention(query, key, value)

        x = attended.transpose(1, 2).reshape(batch_size, size, size, rows, columns * channels)
        x = x.transpose(2, 3).reshape(batch_size, size * rows, size * columns, channels)
        return x.permute(0, 3, 1, 2)[:, :, :height, :width]
