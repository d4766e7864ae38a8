"""Grad-CAM (Selvaraju et al. 2017) for every detector family.

The gradient runs from the scores of the model's own ``predict`` to the input feature maps of its head, so this module
does not depend on the structure of the head.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from mmagri.engine.predictor import CheckpointPredictor
from mmagri.inference.windows import compute_scaled_size, plan_windows
from mmagri.structures.letterbox import Letterbox, resize_image

_MAX_LOGIT = 12.0


class _PreserveGradients(TorchFunctionMode):
    """Override the three operations in which prediction code loses gradients.

    MMDetection detaches the head's outputs. MMYOLO multiplies by objectness in place, which autograd rejects. A
    saturated sigmoid or softmax has a zero gradient, so logits are limited to ``_MAX_LOGIT``.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, '__name__', ''), kwargs or {}
        if name in ('detach', 'mul_', 'sigmoid', 'softmax') and args[0].requires_grad:
            x, *other_args = args
            if name == 'detach':
                return x
            if name == 'mul_':
                return x.mul(*other_args)
            if name == 'sigmoid':
                x = x - (x.detach().nan_to_num() - _MAX_LOGIT).relu()
            else:
                x = x.maximum(x.detach().amax(other_args[0] if other_args else kwargs['dim'], True) - _MAX_LOGIT)
            args = x, *other_args
        return func(*args, **kwargs)


def heat_map(predictor: CheckpointPredictor, image: np.ndarray, score: float | None = None) -> np.ndarray:
    """Compute the Grad-CAM map of the detections in an image.

    Without a detection, the map is that of the highest-scoring candidate, multiplied by its score over the threshold.
    For a tiled model, each window is normalized separately, and overlapping windows are combined by their maximum.

    Args:
        predictor: A checkpoint's predictor.
        image: (H, W, 3) uint8 BGR. A tiled model needs the full resolution.
        score: The score threshold; by default the model's own for each class.

    Returns:
        A float32 map from 0 to 1 that spans the image, at the resolution of the network's input.
    """
    info = predictor.info
    thresholds = torch.tensor(list(info.get_thresholds(score).values()))
    if info.scale is None:
        return _compute_grad_cam(
            predictor, image, Letterbox.fit(image.shape, info.input_size, info.centred), thresholds
        )

    height, width = compute_scaled_size(image.shape, info.scale)
    layout = plan_windows(info, (height, width), predictor.accepts_any_size)
    resized, result = resize_image(image, width, height), np.zeros((height, width), np.float32)
    for top, left in product(layout.tops, layout.lefts):
        window = np.s_[top : top + layout.size[0], left : left + layout.size[1]]
        letterbox = Letterbox(result[window].shape, layout.size, result[window].shape, 0, 0)
        cam = _compute_grad_cam(predictor, resized[window], letterbox, thresholds)
        result[window] = np.maximum(result[window], cam)
    return result


def _compute_grad_cam(
    predictor: CheckpointPredictor, image: np.ndarray, letterbox: Letterbox, thresholds: Tensor
) -> np.ndarray:
    """Return the normalized map of one forward pass on ``image`` in ``letterbox``, without the padding."""
    input_size = letterbox.input_size
    feature_maps, instances = _run_with_gradients(predictor, letterbox.apply(image))
    if not len(scores := instances.scores):
        return np.zeros(letterbox.scaled_size, np.float32)
    relative_scores = scores.detach() / thresholds.to(scores.device).clamp(min=1e-9)[instances.labels]
    weight = min(1, float(relative_scores.max()))
    with torch.enable_grad():
        # Logits weight all detections equally; the gradient of a probability vanishes as it approaches 1.
        target = scores[relative_scores >= weight].double().logit(1e-12).sum()
    gradients = torch.autograd.grad(target, feature_maps, materialize_grads=True)
    cam = torch.zeros(input_size)
    for features, gradient in zip(feature_maps, gradients, strict=True):
        level_cam = (gradient.sum(dim=(2, 3), keepdim=True) * features.detach()).sum(
            dim=1, keepdim=True
        )  # (1, 1, H, W)
        cam += functional.interpolate((level_cam - level_cam.median()).relu(), input_size, mode='bilinear')[0, 0].cpu()
    cam = cam[letterbox.top :, letterbox.left :][: letterbox.scaled_size[0], : letterbox.scaled_size[1]]
    return (cam / cam.max().clamp(min=1e-20)).numpy() * weight


def _run_with_gradients(predictor: CheckpointPredictor, letterboxed_image: np.ndarray) -> tuple[list[Tensor], Any]:
    """Return the head's input feature maps, and the candidates, whose scores are a differentiable function of them."""
    feature_maps: list[Tensor] = []

    def capture_features(module: Any, inputs: Any, outputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        feature_maps.extend(output.detach().requires_grad_() for output in outputs)
        return tuple(feature_maps)

    model = predictor.model.requires_grad_(False)
    feature_module = model.neck if model.with_neck else model.backbone
    with (
        predictor.lock,
        feature_module.register_forward_hook(capture_features),
        torch.enable_grad(),
        _PreserveGradients(),
    ):
        (result,) = predictor.run_network([letterboxed_image], 0.0, predictor.info.max_detections)
    return feature_maps, result.pred_instances
