"""The head of RT-DETR (Zhao et al., 2024): query selection, a deformable decoder and denoising, with no NMS."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmcv.cnn import ConvModule
from mmdet.models.layers import MLP, CdnQueryGenerator, inverse_sigmoid
from mmdet.structures import DetDataSample, SampleList
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_xyxy_to_cxcywh
from mmdet.utils import ConfigType, InstanceList, OptConfigType, OptMultiConfig, reduce_mean
from mmengine.model import BaseModule, bias_init_with_prob, constant_init
from mmengine.structures import InstanceData
from mmyolo.registry import MODELS, TASK_UTILS
from torch import Tensor, nn

from mmagri.models.layers.deformable_decoder import DeformableDecoderLayer

_INVALID_ANCHOR_LOGIT = 1e4


class DenoisingQueries(NamedTuple):
    """Noised copies of the ground-truth boxes, prepended to the matching queries in training."""

    queries: Tensor  # (B, D, C)
    box_logits: Tensor  # (B, D, 4)
    attention_mask: Tensor  # (D + Q, D + Q), true where one query must not attend to another


def build_token_anchors(level_sizes: Sequence[tuple[int, int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """Return each token's anchor as cxcywh logits (T, 4), and the mask (T, 1) of anchors inside the border."""
    levels = []
    for level, (height, width) in enumerate(level_sizes):
        centers = [(torch.arange(count, device=device) + 0.5) / count for count in (height, width)]
        y, x = torch.meshgrid(centers, indexing='ij')
        anchor_size = torch.full_like(x, 0.05 * 2**level)
        levels.append(torch.stack([x, y, anchor_size, anchor_size], dim=-1).reshape(-1, 4))
    anchors = torch.cat(levels)
    valid_mask = (anchors - 0.5).abs().amax(dim=1, keepdim=True) < 0.49
    return inverse_sigmoid(anchors).masked_fill(~valid_mask, _INVALID_ANCHOR_LOGIT), valid_mask


@MODELS.register_module()
class RTDETRHead(BaseModule):
    """Predict one box per query. Inside the head, boxes are cxcywh, normalized to the input size.

    Args:
        num_classes: Number of classes.
        loss: The loss on one set of predictions, such as ``RTDETRLoss``.
        channels: Channels of the input feature maps and the queries.
        num_levels: Number of input feature maps.
        num_layers: Number of decoder layers.
        num_heads: Number of attention heads.
        num_queries: Number of queries, which limits the objects per image. No weight depends on it.
        train_cfg: ``assigner``, and ``denoising`` with the arguments of MMDetection's ``CdnQueryGenerator``.
        test_cfg: ``score_thr`` and ``max_per_img``.
    """

    def __init__(
        self,
        num_classes: int,
        loss: ConfigType,
        channels: int = 256,
        num_levels: int = 3,
        num_layers: int = 3,
        num_heads: int = 8,
        num_queries: int = 300,
        train_cfg: OptConfigType = None,
        test_cfg: OptConfigType = None,
        init_cfg: OptMultiConfig = None,
    ) -> None:
        super().__init__(init_cfg)
        self.num_classes, self.num_queries, self.test_cfg = num_classes, num_queries, test_cfg
        self.projections = nn.ModuleList(
            ConvModule(channels, channels, 1, norm_cfg=dict(type='BN'), act_cfg=None) for _ in range(num_levels)
        )
        self.selection = nn.Sequential(nn.Linear(channels, channels), nn.LayerNorm(channels))
        self.query_position = MLP(4, 2 * channels, channels, num_layers=2)
        self.layers = nn.ModuleList(DeformableDecoderLayer(channels, num_heads, num_levels) for _ in range(num_layers))
        # Index 0 scores the encoder tokens; the others follow the decoder layers.
        self.cls_heads = nn.ModuleList(nn.Linear(channels, num_classes) for _ in range(num_layers + 1))
        self.box_heads = nn.ModuleList(MLP(channels, channels, 4, num_layers=3) for _ in range(num_layers + 1))

        self.set_loss = MODELS.build(loss)
        self.assigner: Any = TASK_UTILS.build(train_cfg['assigner']) if train_cfg else None
        noise_cfg = train_cfg['denoising'] if train_cfg else dict(group_cfg=dict(num_dn_queries=100))
        self.denoiser = CdnQueryGenerator(num_classes, channels, num_queries, **noise_cfg)
        # As in the original, whose last row is for padding and stays zero.
        self.denoiser.label_embedding = nn.Embedding(num_classes + 1, channels, padding_idx=num_classes)

    def init_weights(self) -> None:
        """Initialize every class score to 0.01 and every box to its anchor."""
        super().init_weights()
        for cls_head, box_head in zip(self.cls_heads, self.box_heads, strict=True):
            nn.init.constant_(cls_head.get_parameter('bias'), bias_init_with_prob(0.01))
            constant_init(box_head.get_submodule('layers.2'), 0)
        for linear in (self.selection[0], *self.query_position.layers):
            nn.init.xavier_uniform_(linear.get_parameter('weight'))

    def _select_queries(self, memory: Tensor, level_sizes: Sequence[tuple[int, int]]) -> tuple[Tensor, Tensor, Tensor]:
        """Return the features, class logits and box logits of the highest-scoring tokens."""
        anchors, valid_mask = build_token_anchors(level_sizes, memory.device)
        tokens = self.selection(memory * valid_mask.to(memory.dtype))
        logits = self.cls_heads[0](tokens)
        count = min(self.num_queries, sum(height * width for height, width in level_sizes))
        top_indices = logits.amax(dim=2).topk(count, dim=1).indices  # (B, Q)
        tokens, logits = (x.gather(1, top_indices[..., None].expand(-1, -1, x.shape[2])) for x in (tokens, logits))
        return tokens, logits, self.box_heads[0](tokens) + anchors[top_indices]

    def _run_decoder(
        self, x: Sequence[Tensor], denoising: DenoisingQueries | None = None
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Return the class logits and boxes of the selected tokens, then those of each decoder layer."""
        level_sizes = [(int(level.shape[2]), int(level.shape[3])) for level in x]
        levels = [project(level).flatten(2) for project, level in zip(self.projections, x, strict=True)]
        memory = torch.cat(levels, dim=2).transpose(1, 2)  # (B, T, C)
        queries, encoder_logits, box_logits = self._select_queries(memory, level_sizes)
        logits, boxes = [encoder_logits], [box_logits.sigmoid()]

        queries, box_logits, attention_mask = queries.detach(), box_logits.detach(), None
        if denoising is not None:
            queries = torch.cat([denoising.queries, queries], dim=1)
            box_logits = torch.cat([denoising.box_logits, box_logits], dim=1)
            attention_mask = denoising.attention_mask[
                : queries.shape[1], : queries.shape[1]
            ]  # a small input has fewer queries
        previous_boxes = box_logits.sigmoid()
        for layer, cls_head, box_head in zip(self.layers, self.cls_heads[1:], self.box_heads[1:], strict=True):
            reference_boxes = previous_boxes.detach()
            queries = layer(
                queries, self.query_position(reference_boxes), memory, reference_boxes, level_sizes, attention_mask
            )
            offsets = box_head(queries)
            refined_boxes = (offsets + inverse_sigmoid(reference_boxes)).sigmoid()
            logits.append(cls_head(queries))
            # Equal to refined_boxes, but its gradient also reaches the previous layer, and no earlier one.
            boxes.append((offsets + inverse_sigmoid(previous_boxes)).sigmoid() if self.training else refined_boxes)
            previous_boxes = refined_boxes
        return logits, boxes

    def forward(self, x: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the last layer's class logits (B, Q, classes) and boxes (B, Q, 4), as cx, cy, w, h from 0 to 1."""
        logits, boxes = self._run_decoder(x)
        return logits[-1], boxes[-1]

    def loss(self, x: Sequence[Tensor], batch_data_samples: SampleList) -> dict[str, Tensor]:
        """Run the decoder with denoising queries, and return the losses."""
        input_size = batch_data_samples[0].batch_input_shape
        batch_gt_instances = [sample.gt_instances for sample in batch_data_samples]
        # The generator divides boxes by img_shape, which excludes batch padding.
        padded_samples = [
            DetDataSample(metainfo=dict(img_shape=input_size), gt_instances=gt_instances)
            for gt_instances in batch_gt_instances
        ]
        queries, box_logits, attention_mask, meta = self.denoiser(padded_samples)
        logits, boxes = self._run_decoder(x, DenoisingQueries(queries, box_logits, attention_mask))
        return self.loss_by_feat(logits, boxes, batch_gt_instances, input_size, meta['num_denoising_groups'])

    def loss_by_feat(
        self,
        logits: Sequence[Tensor],
        boxes: Sequence[Tensor],
        batch_gt_instances: InstanceList,
        input_size: tuple[int, int],
        num_groups: int,
    ) -> dict[str, Tensor]:
        """Sum the losses of all prediction sets, and divide by the number of ground-truth boxes.

        Args:
            logits: (B, queries, classes) for the selected tokens, then for each layer with its denoising queries first.
            boxes: (B, queries, 4), likewise.
            batch_gt_instances: Each image's ``bboxes``, as xyxy in input pixels, and ``labels``.
            input_size: Height and width of the input.
            num_groups: Denoising groups. Each has a positive, then a negative query per box of the densest image.
        """
        device = boxes[0].device
        input_scale = boxes[0].new_tensor(input_size[::-1]).repeat(2)
        group_size = 2 * max(len(gt_instances) for gt_instances in batch_gt_instances)
        num_denoising = group_size * num_groups

        def compute_loss(logits: Tensor, boxes: Tensor, pairs: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
            """``pairs`` holds each image's matched query indices and ground-truth indices."""
            image_indices = torch.cat([torch.full_like(queries, image) for image, (queries, _) in enumerate(pairs)])
            labels = torch.cat(
                [gt_instances.labels[index] for gt_instances, (_, index) in zip(batch_gt_instances, pairs, strict=True)]
            )
            boxes_xyxy = torch.cat(
                [gt_instances.bboxes[index] for gt_instances, (_, index) in zip(batch_gt_instances, pairs, strict=True)]
            )
            matched = image_indices, torch.cat([queries for queries, _ in pairs])
            return self.set_loss(logits, boxes, matched, labels, bbox_xyxy_to_cxcywh(boxes_xyxy / input_scale))

        def compute_matching_loss(logits: Tensor, boxes: Tensor) -> Tensor:
            boxes_xyxy = bbox_cxcywh_to_xyxy(boxes) * input_scale
            pairs = [
                self._match_queries(*image, input_size)
                for image in zip(logits, boxes_xyxy, batch_gt_instances, strict=True)
            ]
            return compute_loss(logits, boxes, pairs)

        group_starts = torch.arange(num_groups, device=device)[:, None] * group_size
        indices = [torch.arange(len(gt_instances), device=device) for gt_instances in batch_gt_instances]
        denoising_pairs = [((group_starts + index).flatten(), index.repeat(num_groups)) for index in indices]

        matching_loss, denoising = compute_matching_loss(logits[0], boxes[0]), boxes[0].new_zeros(3)
        for layer_logits, layer_boxes in zip(logits[1:], boxes[1:], strict=True):
            matching_loss = matching_loss + compute_matching_loss(
                layer_logits[:, num_denoising:], layer_boxes[:, num_denoising:]
            )
            denoising = denoising + compute_loss(
                layer_logits[:, :num_denoising], layer_boxes[:, :num_denoising], denoising_pairs
            )

        num_boxes = reduce_mean(
            input_scale.new_tensor(sum(len(gt_instances) for gt_instances in batch_gt_instances))
        ).clamp(min=1)
        loss_cls, loss_bbox, loss_iou = matching_loss / num_boxes
        loss_denoising = denoising.sum() / (num_groups * num_boxes)
        return dict(loss_cls=loss_cls, loss_bbox=loss_bbox, loss_iou=loss_iou, loss_denoising=loss_denoising)

    @torch.no_grad()
    def _match_queries(
        self, logits: Tensor, boxes_xyxy: Tensor, gt_instances: InstanceData, input_size: tuple[int, int]
    ) -> tuple[Tensor, Tensor]:
        """Return the indices of one image's matched queries and of their ground-truth boxes."""
        # SciPy's solver raises on NaN. Propagate it to the loss instead, where the runner stops with a message.
        pred_instances = InstanceData(scores=logits.nan_to_num(), bboxes=boxes_xyxy.nan_to_num())
        gt_indices = self.assigner.assign(
            pred_instances, gt_instances, dict(img_shape=input_size)
        ).gt_inds  # 0 is background
        queries = gt_indices.nonzero()[:, 0]
        return queries, gt_indices[queries] - 1

    def predict(self, x: Sequence[Tensor], batch_data_samples: SampleList, rescale: bool = True) -> InstanceList:
        """Return each image's top (query, class) pairs, in original pixels if ``rescale``, else in input pixels."""
        results = []
        for logits, boxes, sample in zip(*self(x), batch_data_samples, strict=True):
            scores, pairs = logits.float().sigmoid().flatten().topk(min(self.test_cfg['max_per_img'], logits.numel()))
            keep_mask = scores > self.test_cfg['score_thr']
            scores, pairs = scores[keep_mask], pairs[keep_mask]
            height, width = sample.batch_input_shape
            boxes_xyxy = bbox_cxcywh_to_xyxy(boxes[pairs // self.num_classes]) * boxes.new_tensor([width, height] * 2)
            if rescale:
                top, _, left, _ = sample.get('pad_param', (0, 0, 0, 0))
                boxes_xyxy = (boxes_xyxy - boxes.new_tensor([left, top] * 2)) / boxes.new_tensor(
                    [*sample.scale_factor] * 2
                )
                height, width = sample.ori_shape[:2]
            boxes_xyxy = boxes_xyxy.clamp(min=0).minimum(boxes.new_tensor([width, height] * 2))
            results.append(InstanceData(bboxes=boxes_xyxy, scores=scores, labels=pairs % self.num_classes))
        return results
