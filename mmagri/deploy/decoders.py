"""Decoders turn a head's outputs into boxes and scores, using only operators that every converter supports.

A decoder calls the head's own coder. Priors come from the head's own generator, once, and enter the graph as constants.
"""

from collections.abc import Callable, Sequence
from typing import Any

import mmagri.compat  # noqa: F401

# isort: split
import torch
from mmdet.models.dense_heads import GFLHead, SSDHead, YOLOV3Head
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy
from mmyolo.models.dense_heads import YOLOv5Head
from mmyolo.models.task_modules.coders import DistancePointBBoxCoder
from torch import Tensor, nn

from mmagri.core.errors import ModelError
from mmagri.inference.postprocessing import Postprocessor
from mmagri.models.dense_heads.rtdetr_head import RTDETRHead
from mmagri.models.dense_heads.yolov10 import YOLOv10Head

_UNLIMITED_CANDIDATES = 2**31 - 1


def _flatten_levels(levels: Sequence[Tensor], width: int) -> Tensor:
    """Reshape maps of (1, priors * width, H, W) to (1, anchors, width), in the order of the priors."""
    return torch.cat([level.permute(0, 2, 3, 1).reshape(1, -1, width) for level in levels], dim=1)


def _build_nms_postprocessor(test_cfg: Any, multi_label: bool, levels: int = 1) -> Postprocessor:
    nms = dict(test_cfg['nms'])
    nms_type, iou, agnostic = nms.pop('type', 'nms'), nms.pop('iou_threshold'), nms.pop('class_agnostic', False)
    if nms_type != 'nms' or nms or test_cfg.get('min_bbox_size', 0) > 0:
        raise ModelError(
            f'test_cfg={dict(test_cfg)} cannot be exported. Exports support plain NMS with iou_threshold and '
            'class_agnostic, and no min_bbox_size.'
        )
    candidates = test_cfg.get('nms_pre', -1)
    return Postprocessor(
        multi_label, candidates * levels if candidates > 0 else _UNLIMITED_CANDIDATES, float(iou), bool(agnostic)
    )


class Decoder(nn.Module):
    """Maps a head's outputs for one image to boxes (1, anchors, 4), as corners in input pixels, and their scores.

    Args:
        head: The head.
        outputs: Its outputs for one input of the exported size.
        input_size: That size, as (height, width).
    """

    postprocessor: Postprocessor
    coder: Any
    priors: Tensor
    strides: Tensor

    def __init__(self, head: Any, outputs: Any, input_size: tuple[int, int]) -> None:
        super().__init__()
        self.num_classes, self.coder = head.num_classes, getattr(head, 'bbox_coder', None)
        self.input_wh = input_size[::-1]
        if hasattr(head, 'prior_generator'):
            priors = head.prior_generator.grid_priors([level.shape[2:] for level in outputs[0]], device='cpu')
            strides = zip(priors, head.prior_generator.strides, strict=True)
            self.register_buffer('priors', torch.cat(priors)[None])
            self.register_buffer('strides', torch.cat([level.new_full((len(level),), xy[0]) for level, xy in strides]))
        self.postprocessor = self.build_postprocessor(head)

    def build_postprocessor(self, head: Any) -> Postprocessor:
        """Return the post-processing that equals the ``test_cfg`` of ``head``."""
        raise NotImplementedError


_DECODERS: dict[type, type[Decoder]] = {}


def register_decoder[T: type[Decoder]](head_type: type) -> Callable[[T], T]:
    """Return a class decorator that registers a decoder for ``head_type`` and its subclasses."""

    def register_class(decoder_type: T) -> T:
        _DECODERS[head_type] = decoder_type
        return decoder_type

    return register_class


@register_decoder(YOLOv5Head)  # the base class of all MMYOLO heads
class YoloDecoder(Decoder):
    """MMYOLO's heads, with anchors or points, with or without objectness."""

    box_origin: Tensor
    box_scale: Tensor

    def __init__(self, head: Any, outputs: Any, input_size: tuple[int, int]) -> None:
        super().__init__(head, outputs, input_size)
        if isinstance(self.coder, DistancePointBBoxCoder):
            # This coder is linear, so it reduces to two constants. That is faster, and OpenVINO 2026.5 cannot compile
            # its subtraction from a constant in an INT8 model.
            zeros = self.priors.new_zeros(*self.priors.shape[:2], 4)
            origin = self.coder.decode(self.priors, zeros, self.strides)
            self.register_buffer('box_origin', origin)
            self.register_buffer('box_scale', self.coder.decode(self.priors, zeros + 1, self.strides) - origin)

    def build_postprocessor(self, head: Any) -> Postprocessor:
        return _build_nms_postprocessor(head.test_cfg, bool(head.test_cfg['multi_label']))

    def forward(
        self, classes: Sequence[Tensor], boxes: Sequence[Tensor], objectness: Sequence[Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        scores = _flatten_levels(classes, self.num_classes).sigmoid()
        if objectness is not None:
            scores = scores * _flatten_levels(objectness, 1).sigmoid()
        return self._decode_boxes(_flatten_levels(boxes, 4)), scores

    def _decode_boxes(self, box_terms: Tensor) -> Tensor:
        if isinstance(self.coder, DistancePointBBoxCoder):
            return box_terms * self.box_scale + self.box_origin
        return self.coder.decode(self.priors, box_terms, self.strides)


@register_decoder(YOLOv10Head)
class YoloV10Decoder(YoloDecoder):
    """YOLOv10's head, which needs no NMS."""

    def build_postprocessor(self, head: Any) -> Postprocessor:
        return Postprocessor(True, head.test_cfg['max_per_img'], None)


@register_decoder(YOLOV3Head)
class YoloV3Decoder(Decoder):
    """MMDetection's YOLOv3 head, which has box, objectness and classes in one map."""

    def build_postprocessor(self, head: Any) -> Postprocessor:
        return _build_nms_postprocessor(head.test_cfg, True)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        xy, wh, objectness, classes = _flatten_levels(maps, 5 + self.num_classes).split(
            [2, 2, 1, self.num_classes], dim=2
        )
        boxes = self.coder.decode(self.priors, torch.cat([xy.sigmoid(), wh], dim=2), self.strides[None, :, None])
        return boxes, classes.sigmoid() * objectness.sigmoid()


@register_decoder(SSDHead)
class SsdDecoder(Decoder):
    """SSD's head, whose last class is the background, and whose boxes are clipped before NMS."""

    def build_postprocessor(self, head: Any) -> Postprocessor:
        return _build_nms_postprocessor(
            head.test_cfg, True, head.prior_generator.num_levels
        )  # its nms_pre is for each level

    def forward(self, classes: Sequence[Tensor], deltas: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        boxes = self.coder.decode(self.priors[0], _flatten_levels(deltas, 4)[0])[None]
        if self.coder.clip_border:
            boxes = boxes.clamp(min=0).minimum(boxes.new_tensor(self.input_wh * 2))
        has_area = (boxes[..., 2:] - boxes[..., :2]).amin(dim=2, keepdim=True) > 0
        return boxes, _flatten_levels(classes, self.num_classes + 1).softmax(dim=2)[..., :-1] * has_area


@register_decoder(RTDETRHead)
class RtDetrDecoder(Decoder):
    """RT-DETR's head, which gives one box for each query and needs no NMS."""

    def build_postprocessor(self, head: Any) -> Postprocessor:
        return Postprocessor(True, head.test_cfg['max_per_img'], None)

    def forward(self, logits: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        return bbox_cxcywh_to_xyxy(boxes) * boxes.new_tensor(self.input_wh * 2), logits.sigmoid()


@register_decoder(BaseDenseHead)
class DenseDecoder(Decoder):
    """A head that predicts as its base class does: class scores, box terms and optional score factors per prior."""

    reference_type: Any = BaseDenseHead

    def build_postprocessor(self, head: Any) -> Postprocessor:
        for name in 'predict', 'predict_by_feat', '_predict_by_feat_single', '_bbox_post_process':
            if getattr(type(head), name) is not getattr(self.reference_type, name):
                raise ModelError(f'{type(head).__name__} cannot be exported: no decoder is registered for its {name}.')
        self.use_sigmoid, self.score_count = head.use_sigmoid_cls, head.cls_out_channels
        return _build_nms_postprocessor(head.test_cfg, True, head.prior_generator.num_levels)  # nms_pre is per level

    def decode_boxes(self, box_terms: Sequence[Tensor]) -> Tensor:
        """Return (anchors, 4) corners from the head's box maps."""
        return self.coder.decode(self.priors[0], _flatten_levels(box_terms, 4)[0])

    def forward(
        self, classes: Sequence[Tensor], box_terms: Sequence[Tensor], factors: Sequence[Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        logits = _flatten_levels(classes, self.score_count)
        scores = logits.sigmoid() if self.use_sigmoid else logits.softmax(dim=2)[..., :-1]
        if factors is not None:
            scores = scores * _flatten_levels(factors, 1).sigmoid()
        boxes = self.decode_boxes(box_terms)[None]
        if self.coder.clip_border:
            boxes = boxes.clamp(min=0).minimum(boxes.new_tensor(self.input_wh * 2))
        return boxes, scores


@register_decoder(GFLHead)
class GflDecoder(DenseDecoder):
    """GFL's head, which predicts a distribution over the distance to each edge."""

    reference_type = GFLHead

    def __init__(self, head: Any, outputs: Any, input_size: tuple[int, int]) -> None:
        super().__init__(head, outputs, input_size)
        self.integral = head.integral

    def decode_boxes(self, box_terms: Sequence[Tensor]) -> Tensor:
        distances = self.integral(_flatten_levels(box_terms, box_terms[0].shape[1])[0]) * self.strides[:, None]
        return self.coder.decode((self.priors[0, :, :2] + self.priors[0, :, 2:]) / 2, distances)


def find_decoder_type(model: nn.Module, name: str) -> type[Decoder]:
    """Return the decoder of the nearest registered ancestor of the head of ``model``. ``name`` is for errors.

    Raises:
        ModelError: If the model cannot be exported.
    """
    if hasattr(model, 'roi_head'):
        raise ModelError(
            f'{name} is a two-stage detector and cannot be exported: it runs NMS and RoIAlign inside the network, on '
            'a number of proposals that changes with each image, while an export is one graph of fixed shapes. '
            'Run the checkpoint, or train a one-stage model.'
        )
    head = type(getattr(model, 'bbox_head', model))
    for ancestor in head.__mro__:
        if ancestor in _DECODERS:
            return _DECODERS[ancestor]
    known_names = ', '.join(head_type.__name__ for head_type in _DECODERS)
    raise ModelError(f'{name} cannot be exported: its {head.__name__} derives from none of {known_names}.')
