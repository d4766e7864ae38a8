"""One layer of RT-DETR's decoder, with the deformable attention of Zhu et al. (2021)."""

from collections.abc import Sequence

from mmcv.cnn.bricks.transformer import FFN
from mmcv.ops.multi_scale_deform_attn import MultiScaleDeformableAttention, multi_scale_deformable_attn_pytorch
from torch import Tensor, nn


class BoxDeformableAttention(MultiScaleDeformableAttention):
    """MMCV's deformable attention, sampled in pure PyTorch because its CUDA kernel requires compilation."""

    def forward(
        self, query: Tensor, memory: Tensor, boxes_cxcywh: Tensor, level_sizes: Sequence[tuple[int, int]]
    ) -> Tensor:
        """Sample ``num_points`` points per level around each query's box.

        Args:
            query: (B, Q, C).
            memory: (B, T, C), the levels flattened and concatenated.
            boxes_cxcywh: (B, Q, 4), normalized to the input size.
            level_sizes: Height and width of each level.

        Returns:
            (B, Q, C), with no residual added.
        """
        batch_size, num_queries = query.shape[:2]
        sample_shape = (batch_size, num_queries, self.num_heads, self.num_levels, self.num_points)
        values = self.value_proj(memory).reshape(batch_size, memory.shape[1], self.num_heads, -1)
        weights = self.attention_weights(query).reshape(batch_size, num_queries, self.num_heads, -1).softmax(dim=-1)
        offsets = self.sampling_offsets(query).reshape(*sample_shape, 2)
        boxes = boxes_cxcywh[:, :, None, None, None]  # (B, Q, 1, 1, 1, 4)
        points = boxes[..., :2] + offsets / self.num_points * boxes[..., 2:] / 2
        return self.output_proj(
            multi_scale_deformable_attn_pytorch(values, level_sizes, points, weights.reshape(sample_shape))
        )


class DeformableDecoderLayer(nn.Module):
    """Self-attention, deformable attention and a feed-forward network, each with a residual and then LayerNorm."""

    def __init__(self, channels: int, num_heads: int, num_levels: int) -> None:
        super().__init__()
        self.self_attention = nn.MultiheadAttention(channels, num_heads, batch_first=True)
        self.cross_attention = BoxDeformableAttention(channels, num_heads, num_levels, num_points=4)
        self.ffn = FFN(channels, 4 * channels)
        self.norms = nn.ModuleList(nn.LayerNorm(channels) for _ in range(3))

    def forward(
        self,
        x: Tensor,
        position: Tensor,
        memory: Tensor,
        boxes_cxcywh: Tensor,
        level_sizes: Sequence[tuple[int, int]],
        attention_mask: Tensor | None,
    ) -> Tensor:
        """Update the queries.

        Args:
            x: Queries (B, Q, C).
            position: Positional encoding of the queries (B, Q, C).
            memory: Flattened feature levels (B, T, C).
            boxes_cxcywh: Reference boxes (B, Q, 4), normalized to the input size.
            level_sizes: Height and width of each level.
            attention_mask: (Q, Q), true where query i must not attend to query j, or None.
        """
        query = x + position
        x = self.norms[0](x + self.self_attention(query, query, x, attn_mask=attention_mask, need_weights=False)[0])
        x = self.norms[1](x + self.cross_attention(x + position, memory, boxes_cxcywh, level_sizes))
        return self.norms[2](self.ffn(x))
