"""Export a checkpoint, and keep the result only if it passes verification."""

import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmagri.core.errors import ConfigError, DataError, ModelError, format_suggestion
from mmagri.core.logging import logger
from mmagri.core.packages import import_without_telemetry
from mmagri.deploy.decoders import find_decoder_type
from mmagri.deploy.exporters import EXPORTERS
from mmagri.deploy.frames import fit_to_frames, read_samples, warn_about_scale
from mmagri.deploy.graph import DetectorGraph
from mmagri.deploy.parity import FLOAT32_TOLERANCE, REDUCED_PRECISION_TOLERANCE, compare_boxes, validate_parity
from mmagri.deploy.verification import VerificationSet
from mmagri.engine.predictor import CheckpointPredictor, build_configured_predictor
from mmagri.evaluation.held_out import add_descriptors, load_evaluation_split
from mmagri.inference.export_format import find_export, get_export_name
from mmagri.inference.local_metadata import LocalMetadata
from mmagri.inference.tiling import resolve_tile_size
from mmagri.inference.windows import select_typical_size
from mmagri.io.files import mark_if_inside_dataset
from mmagri.structures.classes import ClassSelection, match_classes
from mmagri.structures.dataset import Dataset
from mmagri.structures.model_info import ModelInfo
from mmagri.structures.results.export import ExportResult, ParityReport
from mmagri.synthetic import load_generated_dataset

_COMPARED_IMAGE_COUNT = 8
_CALIBRATION_PIXELS = 2**25
_FALLBACK_DATA = f'generated:train=0,val={_COMPARED_IMAGE_COUNT},test=0'


def export_model(
    model: Path,
    format: str,
    out: Path,
    int8: bool = False,
    bf16: bool = False,
    img_size: int | Sequence[int] | None = None,
    data: str | os.PathLike[str] | None = None,
    tile: int | str | None = None,
    config: str | os.PathLike[str] | None = None,
    class_selection: ClassSelection | None = None,
) -> ExportResult:
    """See :func:`mmagri.export`."""
    if int8 and bf16:
        raise ConfigError('Pass --int8 or --bf16, not both.')
    precision = 'int8' if int8 else 'bf16' if bf16 else None
    _validate_request(model, format, out, precision)
    if config is None:
        reference = CheckpointPredictor(model, img_size, device='cpu')
    else:
        reference = build_configured_predictor(model, config, {}, img_size, device='cpu')
    training_info, is_whole_frame = reference.info, tile is None and img_size is not None and np.size(img_size) == 2
    reference = reference.with_tile_size(resolve_tile_size('off' if is_whole_frame else tile, training_info))
    info = reference.info
    output_path = out / get_export_name(re.sub(r'[^\w-]', '_', info.name), format, precision)
    _validate_unused(output_path)
    find_decoder_type(reference.model, info.name)  # fails before the dataset is read
    dataset, split = _load_dataset(info, data, int8, class_selection)
    image_sizes = [(image.height, image.width) for image in dataset.images] if dataset else []
    data_size = select_typical_size(info, image_sizes) if image_sizes else None
    if is_whole_frame:
        warn_about_scale(training_info, data_size if data else training_info.image_size or data_size)
    elif reference.accepts_any_size:
        is_resized = data is not None or info.tile_size != training_info.tile_size or not info.image_size
        info = fit_to_frames(info, data_size if info.tile_size and is_resized and data_size else info.image_size)
    graph = DetectorGraph(reference.model, info, bf16)
    if info.data and dataset:
        info = replace(graph.metadata.info, data=add_descriptors(info.data, dataset))
        graph.metadata = replace(graph.metadata, info=info)
    images = dataset.get_split(split) if dataset else load_generated_dataset(_FALLBACK_DATA).get_split('val')
    samples = read_samples(info, images, _COMPARED_IMAGE_COUNT)
    verification_set = VerificationSet(images, dataset.classes if dataset else None, samples)
    tolerance = REDUCED_PRECISION_TOLERANCE if precision else FLOAT32_TOLERANCE

    with _stage_export(output_path) as staged_path:
        logger.info(f'Converting {info.name} to {format}, at {info.input_size[0]} by {info.input_size[1]} px.')
        if int8 and dataset:
            count = np.clip(_CALIBRATION_PIXELS // math.prod(info.input_size), 16, 128) if info.tile_input_size else 128
            graph.calibration_images = read_samples(info, dataset.get_split('train'), int(count))
            logger.info(f'Calibrating on {len(graph.calibration_images)} training images.')
        EXPORTERS[format].write(graph, staged_path)
        logger.info(f'Verifying on {len(images)} images.')
        export_run = verification_set.run_export(staged_path)
        expected = [reference.detect_window(sample, 0.0, info.max_detections) for sample in samples]
        parity = ParityReport(
            **compare_boxes(expected, export_run.outputs, info.input_size, info.score_threshold, tolerance),
            data=dataset.source if dataset else None,
            split=split if dataset else None,
            generated=not dataset or dataset.generated,
            leaked_images=dataset.count_leaked_images(images) if dataset else 0,
            before=verification_set.measure_model(reference),
            after=export_run.measurement,
        )
        validate_parity(parity, tolerance)
    LocalMetadata.from_info(info).add_to_index(export_run.checksum)
    return ExportResult(
        path=str(output_path),
        format=format,
        int8=int8,
        bf16=bf16,
        score_threshold=info.score_threshold,
        class_thresholds=info.class_thresholds,
        classes=list(info.classes),
        tile_size=info.tile_size,
        input_size=list(info.input_size),
        parity=parity,
    )


def _validate_request(model: Path, format: str, out: Path, precision: str | None) -> None:
    if format not in EXPORTERS:
        raise ConfigError(
            f'--format {format!r} is unknown{format_suggestion(format, EXPORTERS)}. Choose from: '
            f'{", ".join(EXPORTERS)}. A TensorRT engine is built from the ONNX file.'
        )
    if precision and precision not in EXPORTERS[format].precisions:
        raise ConfigError(f'--{precision} is for OpenVINO, not {format}. Omit it, or pass --format openvino.')
    if find_export(model):
        raise ModelError(f'{model} is already an export. Pass the checkpoint that it was made from.')
    existing_parent = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not (existing_parent.is_dir() and os.access(existing_parent, os.W_OK)):
        raise ConfigError(f'--out {out} cannot be written: {existing_parent} is not a writable directory.')
    for package in (*EXPORTERS[format].packages, *['nncf'] * (precision == 'int8')):
        import_without_telemetry(package, f'Exporting to {format}')


def _validate_unused(path: Path) -> None:
    if os.path.lexists(path):
        raise ConfigError(f'{path} exists, and is never overwritten. Remove it, or pass another --out.')


def _load_dataset(
    info: ModelInfo, data: str | os.PathLike[str] | None, int8: bool, class_selection: ClassSelection | None
) -> tuple[Dataset | None, str]:
    """Return the dataset and split to verify on. The dataset is None if ``data`` is and the model's is missing."""
    try:
        dataset, split = load_evaluation_split(info.data, data, class_selection=class_selection)
    except DataError as error:
        if data is not None:
            raise
        if int8:
            raise DataError(f'INT8 is calibrated on the training images. {error}') from error
        logger.warning(f'{error} Without it, the export is compared on generated images, and its mAP is not measured.')
        return None, ''
    if int8 and 'train' not in dataset.splits:
        raise DataError(
            f'INT8 is calibrated on training images, and {dataset.source} has no train split. '
            "Create one with `mmagri split`, or pass the model's training dataset."
        )
    used_labels = np.unique(np.concatenate([image.labels for image in dataset.get_split(split)]))
    match_classes([dataset.classes[label] for label in used_labels], info.classes, dataset.source)
    return dataset, split


@contextmanager
def _stage_export(output_path: Path) -> Iterator[Path]:
    """Yield a temporary path, whose file or directory becomes ``output_path`` atomically if the block succeeds."""
    try:
        with tempfile.TemporaryDirectory() as scratch:
            yield (staged_path := Path(scratch, output_path.name))
            output_path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix='.partial-', dir=output_path.parent) as sibling_directory:
                moved_path = Path(shutil.move(staged_path, sibling_directory))
                for path in filter(Path.is_file, Path(sibling_directory).rglob('*')):
                    with path.open('rb+') as file:
                        os.fsync(file.fileno())  # some file systems report a full disk only here
                _validate_unused(output_path)
                if moved_path.is_dir():  # its metadata.yaml has the keys of a dataset YAML
                    mark_if_inside_dataset(output_path, moved_path)
                moved_path.rename(output_path)
    except OSError as error:
        raise ModelError(
            f'{output_path} could not be written ({error}). Check the free space in {output_path.parent} and in '
            f'{tempfile.gettempdir()}, then repeat the command.'
        ) from error
