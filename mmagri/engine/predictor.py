"""Inference from a checkpoint."""

import copy
import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.config import Config

from mmagri.checkpoint.builder import build_uninitialized_model
from mmagri.checkpoint.format import Checkpoint, load_checkpoint, validate_state_dict
from mmagri.config.loader import apply_overrides, load_config, read_config
from mmagri.config.model_expansion import expand_model, raise_detection_limits
from mmagri.config.nested_dicts import iter_nested_dicts
from mmagri.config.schema import MAX_IMG_SIZE, round_input_size, validate_test_cfg
from mmagri.config.statistics import DEFAULT_MAX_DETECTIONS, DatasetStatistics
from mmagri.core.errors import ConfigError
from mmagri.core.framework_lock import lock_framework
from mmagri.core.logging import logger
from mmagri.engine.hardware import select_device
from mmagri.engine.precision import use_tf32
from mmagri.engine.receptive_field import is_convolutional
from mmagri.inference.postprocessing import scale_candidate_limit
from mmagri.inference.predictor import NO_DETECTION_LIMIT, Predictor
from mmagri.models.dense_heads.rtdetr_head import RTDETRHead
from mmagri.models.fusion import fuse_model
from mmagri.structures.detections import Detections
from mmagri.structures.model_info import ModelInfo

_lock_by_model = weakref.WeakKeyDictionary[torch.nn.Module, threading.RLock]()  # a lock cannot be pickled or copied


class NetworkPredictor(Predictor):
    """Runs an MMDetection model that is in eval mode.

    Args:
        model: The detector.
        info: Its metadata.

    Attributes:
        has_fixed_limit: Whether the user has set the detection limit, so that scoring does not raise it.
        has_fixed_size: Whether every input has ``info.input_size``, even if the network accepts other sizes.
    """

    has_fixed_limit = has_fixed_size = False

    def __init__(self, model: Any, info: ModelInfo) -> None:
        self.model, self.info = model, info
        self._threshold_cfgs = _find_threshold_cfgs(model)

    @property
    def lock(self) -> threading.RLock:
        """Held while ``model`` runs: its heads store the score threshold and the priors as attributes."""
        return _lock_by_model.setdefault(self.model, threading.RLock())

    @property
    def accepts_any_size(self) -> bool:
        if self.has_fixed_size:
            return False
        with self.lock:
            return is_convolutional(self.model, self.info.input_size)

    def run_network(
        self, images: Sequence[np.ndarray], score_threshold: float, max_detections: int | None = None
    ) -> list[DetDataSample]:
        """Return MMDetection's own results, whose scores have gradients if those are enabled.

        Args:
            images: (height, width, 3) BGR network inputs of one size.
            score_threshold: Boxes with a lower score are dropped before NMS.
            max_detections: The limit of a window, in place of ``info.max_detections``.
        """
        size = images[0].shape[:2]
        metainfo = dict(img_shape=size, ori_shape=size, scale_factor=(1.0, 1.0))
        batch = dict(
            inputs=torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2),
            data_samples=[DetDataSample(metainfo=metainfo) for _ in images],
        )
        with self.lock, use_tf32(self.model.data_preprocessor.device, False), ExitStack() as stack:
            for test_cfg in self._threshold_cfgs:
                values = dict(score_thr=score_threshold)
                if max_detections and 'max_per_img' in test_cfg:
                    values['max_per_img'] = max_detections
                if max_detections and (candidates := test_cfg.get('nms_pre', -1)) > 0:
                    values['nms_pre'] = scale_candidate_limit(candidates, self.info.max_detections, max_detections)
                stack.callback(test_cfg.update, {key: test_cfg[key] for key in values})
                test_cfg.update(values)
            return self.model.test_step(batch)

    def detect(
        self, images: Sequence[np.ndarray], score_threshold: float, max_detections: int | None = None
    ) -> list[Detections]:
        with torch.no_grad():
            samples = self.run_network(images, score_threshold, max_detections)
        batch_detections = [convert_to_detections(sample.pred_instances, self.info.classes) for sample in samples]
        return [detections.filter_by_score(score_threshold) for detections in batch_detections]

    def detect_window(self, image: np.ndarray, score: float, max_detections: int) -> Detections:
        return self.detect([image], score, max_detections)[0]

    def _copy_with_model(self) -> Self:
        """Return a copy whose limits can be changed, since they are attributes of the model's modules."""
        predictor = copy.copy(self)
        with self.lock:
            predictor.model = copy.deepcopy(self.model)
        predictor._threshold_cfgs = _find_threshold_cfgs(predictor.model)
        return predictor

    def raise_detection_limit(self, max_detections: int) -> Self:
        if self.has_fixed_limit:
            return self
        predictor = self._copy_with_model()
        for module in predictor.model.modules():
            raise_detection_limits(getattr(module, 'test_cfg', None), max_detections)
            if isinstance(module, RTDETRHead):
                module.num_queries = max(module.num_queries, max_detections)
        predictor.info = replace(self.info, max_detections=max(self.info.max_detections, max_detections))
        return predictor

    def without_detection_limit(self, separate_classes: bool = False) -> Self:
        predictor = self._copy_with_model()
        for test_cfg in predictor._threshold_cfgs:
            test_cfg.update(max_per_img=NO_DETECTION_LIMIT, nms_pre=NO_DETECTION_LIMIT)
            if separate_classes:
                test_cfg['multi_label'] = True
                test_cfg.get('nms', {}).pop('class_agnostic', None)
        limits = [getattr(module, 'num_queries', NO_DETECTION_LIMIT) for module in self.model.modules()]
        if rpn_head := getattr(self.model, 'rpn_head', None):
            limits.append(rpn_head.test_cfg['max_per_img'])
        predictor.info = replace(self.info, max_detections=min(limits))
        return predictor


class CheckpointPredictor(NetworkPredictor):
    """Runs a checkpoint's fused network in float32.

    Args:
        checkpoint: The checkpoint, its file or its work dir.
        img_size: A fixed input size in pixels, as one number or (height, width). A tiled model keeps its training
            scale, so its ``tile_size`` changes in proportion.
        device: ``cpu``, ``mps``, ``cuda``, ``cuda:N``, or ``auto`` for a GPU if there is one.
    """

    def __init__(
        self,
        checkpoint: Checkpoint | str | os.PathLike[str],
        img_size: int | Sequence[int] | None = None,
        device: str = 'auto',
    ) -> None:
        checkpoint = checkpoint if isinstance(checkpoint, Checkpoint) else load_checkpoint(checkpoint)
        max_detections = min(checkpoint.info.max_detections, _get_detection_limit(checkpoint.model_cfg))
        info = replace(checkpoint.info, max_detections=max_detections)
        if img_size is not None:
            info, self.has_fixed_size = info.with_input_size(_resolve_input_size(img_size, info)), True
        with lock_framework(), torch.random.fork_rng(devices=[]):  # fusing initializes new layers
            model = fuse_model(checkpoint.build_model()).to(select_device(device))
        super().__init__(model.to(memory_format=torch.channels_last), info)


def convert_to_detections(instances: Any, classes: tuple[str, ...]) -> Detections:
    """Convert MMDetection's predictions to detections in descending score order.

    Args:
        instances: ``pred_instances`` or its dict, with (N, 4) ``bboxes``, (N,) ``scores`` and (N,) ``labels``.
        classes: The class names.
    """
    boxes, scores = (instances[key].float().cpu().numpy() for key in ('bboxes', 'scores'))
    detections = Detections(boxes, scores, instances['labels'].long().cpu().numpy(), classes)
    return detections[np.argsort(-scores, kind='stable')]


def _find_threshold_cfgs(model: torch.nn.Module) -> list[Any]:
    """Return each ``test_cfg`` in ``model`` that selects final detections, as opposed to proposals."""
    test_cfgs = [getattr(module, 'test_cfg', None) for module in model.modules()]
    return [test_cfg for test_cfg in iter_nested_dicts(test_cfgs) if 'score_thr' in test_cfg]


def build_configured_predictor(
    model: str | os.PathLike[str],
    config: str | os.PathLike[str] | None,
    overrides: Mapping[str, Any],
    img_size: int | Sequence[int] | None = None,
    device: str = 'auto',
) -> CheckpointPredictor:
    """Build a checkpoint's predictor with a trusted config, or with another ``model.test_cfg``.

    Args:
        model: The checkpoint file or its work dir.
        config: A config, or a work dir's ``config.py``, whose ``test_cfg`` is used. Its model must fit the weights.
            That model is built if the checkpoint's has a module outside the allow-list.
            A ``max_per_img`` that equals the shipped default or the checkpoint's still adapts to dense images.
        overrides: Values by dotted key, under ``model.test_cfg``.
        img_size: As for :class:`CheckpointPredictor`.
        device: Likewise.
    """
    if invalid_keys := [key for key in overrides if not key.startswith('model.test_cfg.')]:
        raise ConfigError(
            f'{invalid_keys[0]} would have no effect on a trained model. Only model.test_cfg can be changed.'
        )
    file_cfg = None if config is None else read_config(config)  # first, since it may register the model's modules
    checkpoint = load_checkpoint(model)
    cfg = Config(dict(model=checkpoint.model_cfg))
    if file_cfg is not None:
        statistics = DatasetStatistics(checkpoint.info.classes, max_box_count=checkpoint.info.max_detections // 2)
        settings = None if 'train_dataloader' in file_cfg else load_config(file_cfg.filename)
        model_cfg = expand_model(settings, statistics) if settings else file_cfg.model.to_dict()
        network = build_uninitialized_model(model_cfg, checkpoint.state_dict)
        validate_state_dict(network, checkpoint.state_dict, str(config))
        checkpoint = checkpoint.with_trusted_cfg(model_cfg)
        cfg = Config(dict(model=checkpoint.model_cfg))
        if settings and settings.test_pipeline and img_size is None and settings.img_size != checkpoint.info.tile_edge:
            logger.info(f'The test_pipeline of {config} sets the input size to {settings.img_size} px.')
            img_size = settings.img_size
        if settings and _get_detection_limit(settings.model) != DEFAULT_MAX_DETECTIONS:
            model_cfg = settings.model  # the expansion has raised the limit
        cfg.model.test_cfg = copy.deepcopy(model_cfg.get('test_cfg'))
    apply_overrides(cfg, overrides)
    validate_test_cfg(cfg.model, config or model, allow_unknown_keys=True)
    info = replace(checkpoint.info, max_detections=_get_detection_limit(cfg.model))
    predictor = CheckpointPredictor(replace(checkpoint, info=info, model_cfg=cfg.model.to_dict()), img_size, device)
    has_limit_override = any(key.endswith(('.max_per_img', '.nms_pre')) for key in overrides)
    predictor.has_fixed_limit = has_limit_override or info.max_detections not in (
        DEFAULT_MAX_DETECTIONS,
        _get_detection_limit(checkpoint.model_cfg),
    )
    return predictor


def _get_detection_limit(model_cfg: Mapping[str, Any]) -> int:
    """Return the lowest positive ``max_per_img`` in ``model_cfg['test_cfg']``, or else ``NO_DETECTION_LIMIT``."""
    limits = [test_cfg.get('max_per_img', -1) for test_cfg in iter_nested_dicts(model_cfg.get('test_cfg'))]
    return min((limit for limit in limits if limit > 0), default=NO_DETECTION_LIMIT)


def _resolve_input_size(img_size: int | Sequence[int], info: ModelInfo) -> tuple[int, int]:
    sizes = [img_size] if isinstance(img_size, int) else list(img_size)
    if len(sizes) not in (1, 2) or not all(0 < size <= MAX_IMG_SIZE for size in sizes):
        raise ConfigError(
            f'img_size must be one size, or a height and a width, from 1 to {MAX_IMG_SIZE} px, got {img_size}.'
        )
    height, width = (round_input_size(size, info.stride, info.min_size) for size in (sizes[0], sizes[-1]))
    if (height, width) != (sizes[0], sizes[-1]):
        logger.info(
            f'{info.name} takes multiples of {info.stride} px, at least {info.min_size} px: img_size is rounded up '
            f'to {height} by {width}.'
        )
    return height, width
