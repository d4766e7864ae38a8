"""The validation and test loops, which score whole images."""

from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.runner import TestLoop, ValLoop
from mmengine.structures import InstanceData
from mmyolo.registry import LOOPS

from mmagri.engine.precision import autocast, use_tf32
from mmagri.engine.predictor import NetworkPredictor
from mmagri.evaluation.predictions import SCORE_FLOOR, compute_scoring_limit
from mmagri.inference.tiling import detect_tiled_image


def _predict_tiled(loop: Any, data_batch: dict[str, Any]) -> list[DetDataSample]:
    info = loop.runner.model_info
    predictor = NetworkPredictor(getattr(loop.runner.model, 'module', loop.runner.model), info)
    images = [image for metric in loop.evaluator.metrics for image in getattr(metric, 'images', ())]
    max_detections = compute_scoring_limit(info, images)
    for planes, sample in zip(data_batch['inputs'], data_batch['data_samples'], strict=True):
        _, bottom, _, right = sample.pad_param.astype(int)
        image = np.ascontiguousarray(planes[:, : planes.shape[1] - bottom, : planes.shape[2] - right].permute(1, 2, 0))
        # The pipeline has resized the image by info.scale, so a tile now has the size of a training input.
        detections = detect_tiled_image(predictor, image, info.tile_edge, SCORE_FLOOR, max_detections=max_detections)
        sample.pred_instances = InstanceData(
            bboxes=torch.tensor(detections.boxes_xyxy / (sample.scale_factor * 2)),
            scores=torch.tensor(detections.scores),
            labels=torch.tensor(detections.labels),
        )
    return data_batch['data_samples']


@torch.no_grad()
def _predict_batch(loop: Any, data_batch: dict[str, Any], precision: str) -> list[DetDataSample]:
    runner, device = loop.runner, torch.device(loop.runner.cfg.device)
    with autocast(device, precision), use_tf32(device, False):
        if runner.model_info.tile_size is None:
            return runner.model.val_step(data_batch)
        return _predict_tiled(loop, data_batch)


def _evaluate_batch(loop: Any, mode: str, batch_index: int, data_batch: dict[str, Any], precision: str) -> None:
    runner = loop.runner
    runner.call_hook(f'before_{mode}_iter', batch_idx=batch_index, data_batch=data_batch)
    outputs = _predict_batch(loop, data_batch, precision)
    loop.evaluator.process(data_samples=outputs, data_batch=data_batch)
    runner.call_hook(f'after_{mode}_iter', batch_idx=batch_index, data_batch=data_batch, outputs=outputs)


@LOOPS.register_module()
class WholeImageValLoop(ValLoop):
    """Validates on whole images, which are tiled if the model has a ``tile_size``.

    Attributes:
        precision: The precision of the network. The training loop sets it before each validation.
    """

    precision = 'float32'

    def predict(self, data_batch: dict[str, Any]) -> list[DetDataSample]:
        """Return the samples of ``data_batch`` with boxes in image pixels. The model must be in eval mode."""
        return _predict_batch(self, data_batch, self.precision)

    def run_iter(self, idx: int, data_batch: Any) -> None:
        _evaluate_batch(self, 'val', idx, data_batch, self.precision)


@LOOPS.register_module()
class WholeImageTestLoop(TestLoop):
    """Tests in float32 on whole images, which are tiled if the model has a ``tile_size``."""

    def run_iter(self, idx: int, data_batch: Any) -> None:
        _evaluate_batch(self, 'test', idx, data_batch, 'float32')
