"""Load a trained model and run it on images, videos and cameras."""

# String annotations keep inspect.signature working without the imports below, which load NumPy and OpenCV.
from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmagri.core.errors import ConfigError, ModelError
from mmagri.core.numbers import parse_positive_int
from mmagri.structures.results.prediction import PredictionRecord

if TYPE_CHECKING:
    from mmagri.inference.predictor import Predictor
    from mmagri.inference.sources import SourceLike
    from mmagri.inference.stream import PredictionStream
    from mmagri.structures.detections import Detections


def load_model(
    model: str | os.PathLike[str] | Predictor,
    img_size: int | Sequence[int] | None = None,
    *,
    tile: int | str | None = 'auto',
    config: str | os.PathLike[str] | None = None,
) -> Predictor:
    """Load a model. Call the result with an image file, a BGR array or a PIL image to get ``Detections``.

    Args:
        model: A checkpoint, a work dir, an export, which runs without torch, or a ``Predictor``.
        img_size: A checkpoint's input size in pixels, as one value or as height and width. An export's is fixed.
        tile: ``auto`` for the model's own scale, ``off`` to resize each whole image to the input size, or the number
            of image pixels that correspond to the edge of a training input.
        config: A checkpoint's config, which is trusted and may build any registered module.
    """
    from mmagri.inference.tiling import resolve_tile_size

    predictor = _open_model(model, img_size, config)
    if tile in (None, 'auto'):
        return predictor
    return predictor.with_tile_size(resolve_tile_size(tile, predictor.info))


def _open_model(
    model: str | os.PathLike[str] | Predictor,
    img_size: int | Sequence[int] | None,
    config: str | os.PathLike[str] | None,
) -> Predictor:
    import numpy as np

    from mmagri.core.packages import require_training_stack
    from mmagri.inference.export_format import find_export
    from mmagri.inference.third_party.discovery import find_third_party_model
    from mmagri.inference.vegetation import VegetationPredictor, is_vegetation_model

    if img_size is not None:
        sizes = [parse_positive_int(size, 'img_size') for size in np.array(img_size, object).ravel()]
        if len(sizes) not in (1, 2):
            raise ConfigError(f'img_size must be one size, or a height and a width, got {img_size}.')
        img_size = sizes[0] if len(sizes) == 1 else sizes
    if not isinstance(model, str | os.PathLike):
        if not hasattr(model, 'info'):
            raise ConfigError(f'model must be a path or the result of load_model, got {type(model).__name__}.')
        if img_size is not None and tuple(np.resize(img_size, 2)) != model.info.input_size:
            raise ConfigError(
                f'img_size is {img_size}, but the loaded model has input size {model.info.input_size}. '
                'Pass img_size to load_model together with the path.'
            )
        _reject_config(config, 'the model is already loaded')
        return model
    if is_vegetation_model(model):
        if img_size is not None or config is not None:
            raise ConfigError('The vegetation model has no network, and so no --img-size or --config. Omit them.')
        return VegetationPredictor()
    path = Path(os.path.expanduser(model))
    if not path.exists():
        raise ModelError(f'There is no model at {path}. Name a checkpoint, a work dir, an export or vegetation.')
    if third_party_path := find_third_party_model(path):
        from mmagri.inference.third_party.predictor import UltralyticsPredictor

        _reject_config(config, f'{path} is an export, whose settings are fixed')
        return UltralyticsPredictor(third_party_path, img_size)
    if export_path := find_export(path):
        from mmagri.inference.export_predictor import ExportPredictor

        _reject_config(config, f'{path} is an export, whose settings are fixed')
        return ExportPredictor(export_path, img_size)
    require_training_stack(f'{path} is not an export, and running a checkpoint')
    from mmagri.engine.predictor import CheckpointPredictor, build_configured_predictor

    if config is None:
        return CheckpointPredictor(path, img_size)
    return build_configured_predictor(path, os.path.expanduser(config), {}, img_size)


def _reject_config(config: str | os.PathLike[str] | None, reason: str) -> None:
    if config is not None:
        raise ConfigError(f'--config {config} applies only to a checkpoint, and {reason}. Omit it.')


def predict_stream(
    model: str | os.PathLike[str] | Predictor,
    sources: SourceLike | Sequence[SourceLike],
    *,
    score: float | None = None,
    img_size: int | Sequence[int] | None = None,
    tile: int | str | None = 'auto',
    config: str | os.PathLike[str] | None = None,
    max_frames: int | None = None,
    out: str | os.PathLike[str] | None = None,
    save: str | Sequence[str] | None = None,
) -> PredictionStream:
    """Return an iterable of one ``Prediction`` per image or frame, in constant memory.

    A source that cannot be read is logged, listed in the stream's ``failures``, and skipped. Besides paths and camera
    indices, ``sources`` accepts BGR arrays, PIL images and any ``mmagri.io.frame_sources.FrameSource``.

    Args:
        model: A checkpoint, a work dir or an export.
        sources: Images, directories, videos or camera indices.
        score: The minimum score of all classes. Default: the model's threshold for each class.
        img_size: A checkpoint's input size in pixels, as one value or as height and width. An export's is fixed.
        tile: ``auto`` for the model's own scale, ``off`` to resize each whole image to the input size, or the number
            of image pixels that correspond to the edge of a training input.
        config: A checkpoint's config, which is trusted and may build any registered module.
        max_frames: The maximum number of frames to read from each video or camera.
        out: A new or empty directory for the results.
        save: The outputs to write, from ``pictures``, ``json``, ``csv`` and ``labels``. Default: all.
    """
    from mmagri.inference.sources import find_sources, normalize_sources
    from mmagri.inference.stream import PredictionStream
    from mmagri.inference.writers import PredictionWriter

    inputs = normalize_sources(sources)
    writer = PredictionWriter.from_options(out, save, [path for path in inputs if isinstance(path, Path)])
    resolved_sources, failures = find_sources(inputs)
    predictor = load_model(model, img_size, tile=tile, config=config)
    return PredictionStream(predictor, resolved_sources, failures, score, max_frames, writer)


def predict(
    model: str | os.PathLike[str] | Predictor,
    sources: SourceLike | Sequence[SourceLike],
    *,
    score: float | None = None,
    img_size: int | Sequence[int] | None = None,
    tile: int | str | None = 'auto',
    config: str | os.PathLike[str] | None = None,
    max_frames: int | None = None,
    out: str | os.PathLike[str] | None = None,
    save: str | Sequence[str] | None = None,
) -> list[PredictionRecord]:
    """Return one record per image or frame, as ``mmagri predict --json`` prints them.

    For a camera or a long video, use :func:`predict_stream`.

    Args:
        model: A checkpoint, a work dir or an export.
        sources: Images, directories, videos or camera indices.
        score: The minimum score of all classes. Default: the model's threshold for each class.
        img_size: A checkpoint's input size in pixels, as one value or as height and width. An export's is fixed.
        tile: ``auto`` for the model's own scale, ``off`` to resize each whole image to the input size, or the number
            of image pixels that correspond to the edge of a training input.
        config: A checkpoint's config, which is trusted and may build any registered module.
        max_frames: The maximum number of frames to read from each video or camera.
        out: A new or empty directory for the results.
        save: The outputs to write, from ``pictures``, ``json``, ``csv`` and ``labels``. Default: all.
    """
    stream = predict_stream(
        model,
        sources,
        score=score,
        img_size=img_size,
        tile=tile,
        config=config,
        max_frames=max_frames,
        out=out,
        save=save,
    )
    return [prediction.to_record() for prediction in stream]


def to_supervision(detections: Detections) -> Any:
    """Convert to ``supervision.Detections``, with the class names in ``data['class_name']``.

    Args:
        detections: The result of a predictor.
    """
    from mmagri.inference import supervision

    return supervision.to_supervision(detections)
