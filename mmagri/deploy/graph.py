"""A detector as one exportable graph, from pixels to boxes and scores."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmagri.deploy.decoders import find_decoder_type
from mmagri.inference.export_format import ExportMetadata
from mmagri.structures.model_info import ModelInfo


class DetectorGraph(nn.Module):
    """Normalization, network and box decoding, for one image of a fixed size. NMS is left to the runtime.

    Args:
        model: A fused detector on the CPU. It is copied.
        info: Its classes, and the input size to export.
        bf16: Whether the export is to compute in bfloat16.

    Attributes:
        metadata: What the export stores beside the graph.
        calibration_images: Letterboxed BGR images for INT8 quantization; empty for a float export.
    """

    gain: Tensor
    offset: Tensor

    def __init__(self, model: Any, info: ModelInfo, bf16: bool = False) -> None:
        super().__init__()
        decoder_type = find_decoder_type(model, info.name)
        self.model = copy.deepcopy(model).to(memory_format=torch.contiguous_format).requires_grad_(False)
        for module in self.model.modules():
            if getattr(module, 'inplace', False):  # torch.export turns a split of a mutated tensor into separate slices
                module.inplace = False
        preprocessor = self.model.data_preprocessor
        self.takes_rgb = preprocessor._channel_conversion
        mean, std = getattr(preprocessor, 'mean', torch.zeros(1)), getattr(preprocessor, 'std', torch.ones(1))
        self.register_buffer('gain', (255 / std).reshape(1, -1, 1, 1))
        self.register_buffer('offset', (-mean / std).reshape(1, -1, 1, 1))
        self.rescales = bool((self.gain != 1).any() or self.offset.any())
        self.example = torch.zeros(1, 3, *info.input_size)
        self.decoder = decoder_type(model.bbox_head, self.model(self.example), info.input_size)
        info = replace(info, max_detections=model.bbox_head.test_cfg['max_per_img'])
        self.metadata = ExportMetadata(info, self.decoder.postprocessor, bf16=bf16)
        self.calibration_images: list[np.ndarray] = []
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        """Map RGB from 0 to 1, (1, 3, H, W), to (1, 4 + classes, anchors): center and size in pixels, then scores."""
        if not self.takes_rgb:
            images = torch.cat(images.chunk(3, dim=1)[::-1], dim=1)
        if self.rescales:
            images = images * self.gain + self.offset
        boxes_xyxy, scores = self.decoder(*self.model(images))
        top_left, bottom_right = boxes_xyxy.transpose(1, 2).chunk(2, dim=1)
        return torch.cat([(top_left + bottom_right) * 0.5, bottom_right - top_left, scores.transpose(1, 2)], dim=1)
