"""Present suspected label errors: on the console, as a table, and as an HTML page of crops."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import cv2
import numpy as np

from mmagri.io.drawing import draw_boxes
from mmagri.io.images import read_image, write_image
from mmagri.io.tables import format_table
from mmagri.io.text import draw_text
from mmagri.reports.document import ReportDocument, write_text_file
from mmagri.structures.dataset import Dataset
from mmagri.structures.model_info import ModelInfo
from mmagri.structures.results.datasets import SuspectedError

_CONSOLE_COUNT, _CROP_COUNT, _COLUMN_COUNT = 10, 100, 4
_CROP_SIZE, _CAPTION_HEIGHT, _MARGIN = 288, 26, 4
_CONTEXT_RATIO, _MIN_CONTEXT_PX = 1.8, 64
_LIKELY_SCORE = 0.5
_SUSPECT_COLOR, _MODEL_COLOR, _OTHER_COLOR = (0, 140, 255), (255, 220, 0), (255, 255, 255)
_HEADER = 'rank', 'score', 'kind', 'file', 'class', 'box x1 y1 x2 y2', 'the model suggests'


def _list_rows(errors: Sequence[SuspectedError]) -> list[list[object]]:
    def format_box(box_xyxy: Sequence[float] | None) -> str:
        return ' '.join(f'{value:.0f}' for value in box_xyxy or ())

    return [
        [
            rank,
            f'{error.score:.2f}',
            error.kind,
            error.file,
            error.class_,
            format_box(error.box_xyxy),
            error.suggested_class or format_box(error.suggested_box_xyxy),
        ]
        for rank, error in enumerate(errors, 1)
    ]


def _summarize_errors(errors: Sequence[SuspectedError]) -> str:
    counts = Counter(error.kind for error in errors if error.score >= _LIKELY_SCORE)
    kinds = ', '.join(f'{count} {kind}' for kind, count in counts.most_common())
    return f'Suspected label errors with a score of at least {_LIKELY_SCORE}: {kinds or "none"}.'


def format_suspected_errors(errors: Sequence[SuspectedError]) -> str:
    """Return the count by kind and the first of the ranked ``errors``, for the console."""
    return f'{_summarize_errors(errors)} The most likely:\n{format_table(_HEADER, _list_rows(errors[:_CONSOLE_COUNT]))}'


def write_review_report(
    errors: Sequence[SuspectedError], dataset: Dataset, info: ModelInfo, warning: str, output_directory: Path
) -> list[Path]:
    """Write ``suspected_errors.csv`` and ``report.html``, and return their paths.

    Args:
        errors: The ranking.
        dataset: The dataset that it refers to.
        info: The model.
        warning: A limitation of the ranking, or an empty string.
        output_directory: An existing directory.
    """
    rows, table_path = _list_rows(errors), output_directory / 'suspected_errors.csv'
    write_text_file(table_path, f'\ufeff{format_table(_HEADER, rows, "csv")}\n')
    document = ReportDocument(f'Suspected label errors in {dataset.source}', output_directory)
    document.add_paragraph(
        f'{_summarize_errors(errors)} The score is the probability of an error, estimated with {info.name}. The '
        f'suspected label is orange, the box of the model is cyan, and other labels are white. {table_path.name} has '
        'the whole ranking.'
    )
    if warning:
        document.add_warning(warning)
    if dataset.generated:
        document.add_warning('The images are a generated field.')
    crops = _render_crops(errors[:_CROP_COUNT], dataset, info.white_level)
    with tempfile.TemporaryDirectory(prefix='.crops', dir=output_directory) as directory:  # the page embeds them
        for indices in batched(range(len(crops)), _COLUMN_COUNT, strict=False):
            blanks = [np.full_like(crops[0], 255)] * (_COLUMN_COUNT - len(indices))
            write_image(path := Path(directory, 'row.jpg'), np.hstack([*(crops[index] for index in indices), *blanks]))
            document.add_image(path, ' \N{MIDDLE DOT} '.join(f'{index + 1}: {errors[index].file}' for index in indices))
    document.add_table(_HEADER, rows[:_CROP_COUNT])
    return [table_path, document.save_html()]


def _render_crops(errors: Sequence[SuspectedError], dataset: Dataset, white_level: int | None) -> list[np.ndarray]:
    indices_by_name, crops = defaultdict(list), dict[int, np.ndarray]()
    for index, error in enumerate(errors):
        indices_by_name[error.file].append(index)
    for image in dataset.images:
        if indices := indices_by_name.get(image.name):
            pixels = read_image(image.path, white_level=white_level)
            crops |= {index: _render_crop(pixels, image.boxes_xyxy, errors[index], index + 1) for index in indices}
    return [crops[index] for index in range(len(errors))]


def _render_crop(pixels: np.ndarray, labels_xyxy: np.ndarray, error: SuspectedError, rank: int) -> np.ndarray:
    """Return a captioned square around ``error``, magnified so that a tiny object is visible."""
    boxes = np.array([error.box_xyxy, *filter(None, [error.suggested_box_xyxy])])
    lower, upper, image_size = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0), np.array(pixels.shape[1::-1])
    size = np.minimum(max(_CONTEXT_RATIO * (upper - lower).max(), _MIN_CONTEXT_PX), image_size).round().astype(int)
    left, top = origin = ((lower + upper - size) / 2).clip(0, image_size - size).astype(int)
    scale = _CROP_SIZE / size.max()
    crop = cv2.resize(
        pixels[top : top + size[1], left : left + size[0]],
        np.maximum(size * scale, 1).round().astype(int).tolist(),
        interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC,
    )
    colors = [_MODEL_COLOR] if error.kind == 'missing' else [_SUSPECT_COLOR, _MODEL_COLOR][: len(boxes)]
    boxes = (np.vstack([boxes, labels_xyxy]) - np.tile(origin, 2)) * scale
    crop = draw_boxes(crop, boxes, colors + [_OTHER_COLOR] * len(labels_xyxy), zoom=2.5)
    tile = np.full((_CROP_SIZE + _CAPTION_HEIGHT, _CROP_SIZE + _MARGIN, 3), 255, np.uint8)
    tile[: crop.shape[0], : crop.shape[1]] = crop
    subject = f'{error.class_} or {error.suggested_class}?' if error.suggested_class else f'{error.kind} {error.class_}'
    draw_text(tile, f'{rank}. {subject} ({error.score:.2f})', (0, _CROP_SIZE + 3), 15)
    return tile
