"""``mmagri prelabel``: detect in unlabeled images, select some, and write them for a labeling tool."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np

from mmagri.annotations.conversion import validate_choice
from mmagri.annotations.formats import PRELABEL_FORMATS
from mmagri.annotations.image_metadata import generate_metadata_file
from mmagri.annotations.parsing.predictions import is_in_overlay_directory
from mmagri.annotations.validation.checks import count_boxes_per_class
from mmagri.annotations.writer import assign_file_names, write_dataset, write_files
from mmagri.core.errors import DataError, MissingPackageError
from mmagri.core.logging import logger
from mmagri.core.numbers import parse_fraction, parse_positive_int
from mmagri.core.prefetch import prefetch_items
from mmagri.core.progress import track_progress
from mmagri.evaluation.predictions import get_required_long_edge
from mmagri.inference.predictor import Predictor
from mmagri.inference.sources import find_sources
from mmagri.io.files import validate_output_directory
from mmagri.io.images import read_header, read_image, write_image
from mmagri.labeling.known_images import load_known_images
from mmagri.labeling.selection import ImageSummary, rank_images, select_distinct_images, summarize_image
from mmagri.labeling.tool_formats import TOOL_WRITERS
from mmagri.structures.boxes import clip_boxes
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.structures.instances import Instances
from mmagri.structures.results.datasets import PrelabelResult

type StrPath = str | os.PathLike[str]

_BATCH_SIZE = 8
_SELECTION_SCORE_RATIO = 0.25  # of the lowest threshold: weaker detections add nothing to the uncertainty
_MAX_LABELED_SAMPLES = 300
_DISPLAYED_SUFFIXES = {'.jpg', '.jpeg', '.png', '.bmp', '.webp'}  # by a browser, and by all three tools
_TIFF_SUFFIXES = {'.tif', '.tiff'}  # which CVAT and LabelMe display too


@dataclass(frozen=True, eq=False)
class _Prelabel:
    image: AnnotatedImage
    scores: np.ndarray
    summary: ImageSummary | None


def prelabel_images(
    load_predictor: Callable[[], Predictor],
    sources: Sequence[StrPath],
    to: str,
    out: StrPath,
    select: int | None,
    score: float | None,
    link: bool,
) -> PrelabelResult:
    """Write model-labelled images. The other arguments are those of :func:`mmagri.prelabel`.

    Args:
        load_predictor: Returns the model. It is called once the other arguments are validated.
        sources: Image files and directories.
    """
    validate_choice('to', to, PRELABEL_FORMATS)
    select = None if select is None else parse_positive_int(select, 'select')
    score = None if score is None else parse_fraction(score, 'score')
    output_directory = validate_output_directory(out, *sources)
    path_by_name, failures = find_images(sources)
    predictor = load_predictor().without_detection_limit()
    detect = partial(_detect_images, predictor, predictor.info.get_thresholds(score))
    if select is None:
        prelabels = list(detect(path_by_name, failures, with_summary=False))
    else:
        prelabels = _select_prelabels(predictor, detect, path_by_name, failures, select)
    if not prelabels:
        raise DataError('\n'.join(['None of the images can be read.', *failures[:10]]))
    dataset = Dataset(str(output_directory), to, predictor.info.classes, tuple(item.image for item in prelabels))
    if to in TOOL_WRITERS:
        _write_for_tool(dataset, [item.scores for item in prelabels], predictor, output_directory, link)
    else:
        images = tuple(replace(image, is_model_labeled=True) for image in dataset.images)
        write_dataset(replace(dataset, images=images), to, output_directory, link)
    for failure in failures:
        logger.error(f'error: {failure}')
    counts = count_boxes_per_class(dataset.images, dataset.classes).tolist()
    return PrelabelResult(
        out=str(output_directory),
        format=to,
        model=predictor.info.name,
        images=len(prelabels),
        boxes=sum(counts),
        per_class=dict(zip(dataset.classes, counts, strict=True)),
        files=[str(image.path) for image in dataset.images],
        candidates=len(path_by_name),
        failures=failures,
        tile_size=predictor.info.tile_size,
    )


def find_images(sources: Sequence[StrPath]) -> tuple[dict[str, Path], list[str]]:
    """Return each image file by a unique name, and a message for each input that cannot be labeled."""
    inputs, failures = find_sources([Path(os.path.abspath(os.path.expanduser(source))) for source in sources])
    paths = {item.stem: item.content for item in inputs if isinstance(item.content, Path)}
    if videos := [item for item in inputs if not isinstance(item.content, Path)]:
        failures.append(f'{len(videos)} inputs are videos, such as {videos[0]}. Extract their frames as images.')
    overlay_directories = set(filter(is_in_overlay_directory, {path.parent for path in paths.values()}))
    if overlay_directories:
        failures.append(f'{min(overlay_directories)} has images with drawn boxes. Pass the original images.')
    paths = {stem + path.suffix: path for stem, path in paths.items() if path.parent not in overlay_directories}
    if not paths:
        raise DataError('\n'.join(failures))
    return paths, failures


def _detect_images(
    predictor: Predictor,
    thresholds: dict[str, float],
    path_by_name: dict[str, Path],
    failures: list[str],
    with_summary: bool,
) -> Iterator[_Prelabel]:
    """Yield the prelabel of each readable image, and append a message to ``failures`` for each other."""
    # A reduced decode speeds up a large pool, but its boxes differ slightly from those of `mmagri predict`.
    long_edge = get_required_long_edge(predictor.info) if with_summary else None
    min_score = min(thresholds.values()) * (_SELECTION_SCORE_RATIO if with_summary else 1)

    def iter_decoded_images() -> Iterator[tuple[str, Path, tuple[int, int], np.ndarray]]:
        for name, path in path_by_name.items():
            try:
                header = read_header(path)
                yield name, path, (header.width, header.height), read_image(path, long_edge, predictor.info.white_level)
            except (DataError, MissingPackageError) as error:
                failures.append(str(error))

    decoded = track_progress(prefetch_items(iter_decoded_images()), 'Detecting', len(path_by_name))
    for batch in batched(decoded, _BATCH_SIZE if long_edge else 1, strict=False):
        outputs = predictor.predict_batch([pixels for *_, pixels in batch], min_score)
        for (name, path, size, pixels), detections in zip(batch, outputs, strict=True):
            kept = detections.filter_by_score(thresholds)
            boxes_xyxy = clip_boxes(kept.boxes_xyxy * np.tile(np.divide(size, pixels.shape[1::-1]), 2), *size)
            instances = Instances(boxes_xyxy.astype(np.float32), kept.labels, np.zeros(len(kept), bool))
            summary = summarize_image(pixels, detections, np.array([*thresholds.values()])) if with_summary else None
            origin = name if '/' in name else None  # the output has no subdirectories
            yield _Prelabel(AnnotatedImage(path, name, *size, instances, origin=origin), kept.scores, summary)


def _select_prelabels(
    predictor: Predictor,
    detect: Callable[..., Iterator[_Prelabel]],
    path_by_name: dict[str, Path],
    failures: list[str],
    count: int,
) -> list[_Prelabel]:
    known = load_known_images(predictor.info)
    known_paths = {os.path.realpath(image.path) for image in known.images}
    new_paths = {name: path for name, path in path_by_name.items() if os.path.realpath(path) not in known_paths}
    indices = []
    if prelabels := list(detect(new_paths, failures, with_summary=True)):
        train_paths = [(image.name, image.path) for image in known.images if image.split in (None, 'train')]
        samples = detect(dict(train_paths[:: 1 + len(train_paths) // _MAX_LABELED_SAMPLES]), [], with_summary=True)
        summaries, labeled_summaries = (
            [item.summary for item in items if item.summary] for items in (prelabels, samples)
        )
        ranking = rank_images(summaries, labeled_summaries, known.box_counts)
        indices = select_distinct_images([item.image for item in prelabels], ranking, known, count)
    if len(indices) < count and (prelabels or not new_paths):
        message = (
            f'{len(indices)} of the {len(path_by_name)} images can be selected, not {count}. The others are in the '
            "model's dataset, or are near-duplicates of those or of a selected image."
        )
        if not indices:
            raise DataError(f'{message} Pass other images.')
        logger.warning(message)
    return [prelabels[index] for index in indices]


def _write_for_tool(
    dataset: Dataset, scores: Sequence[np.ndarray], predictor: Predictor, output_directory: Path, link: bool
) -> None:
    """Write the files of the tool ``dataset.format``. An image that it cannot display is converted to PNG."""

    def convert_image(source: Path, destination: Path) -> None:
        write_image(destination, read_image(source, white_level=predictor.info.white_level))

    suffixes = _DISPLAYED_SUFFIXES | (set() if dataset.format == 'labelstudio' else _TIFF_SUFFIXES)
    file_names = {
        name: path if path.suffix.lower() in suffixes else path.with_suffix('.png')
        for name, path in assign_file_names(dataset.images).items()
    }
    files: list[tuple[str, str | Path | Callable[[Path], None]]] = [
        *TOOL_WRITERS[dataset.format](dataset, file_names, scores, predictor.info.name),
        *generate_metadata_file(dataset, file_names),
    ]
    for image in dataset.images:
        content = image.path if image.path.suffix.lower() in suffixes else partial(convert_image, image.path)
        files.append((f'images/{file_names[image.name]}', content))
    write_files(files, output_directory, link)
