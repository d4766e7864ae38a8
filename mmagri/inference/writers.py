"""Write predictions incrementally as annotated images or video, JSON, CSV and YOLO labels."""

import csv
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path
from typing import IO, Self

import numpy as np

from mmagri.core.errors import ConfigError, format_suggestion
from mmagri.inference.prediction import Prediction
from mmagri.inference.sources import Source, StillImage
from mmagri.io.drawing import draw_detections
from mmagri.io.files import name_write_errors, open_output_directory, validate_output_directory, write_atomically
from mmagri.io.images import write_image
from mmagri.io.tables import escape_csv_cell
from mmagri.io.video import VideoWriter

type WriteFunction = Callable[[Prediction], None]
type WriterFactory = Callable[[Path, Sequence[str]], AbstractContextManager[WriteFunction]]
"""Maps the output directory and the class names to a context manager that yields a ``WriteFunction``."""


@contextmanager
def open_json_list_writer(file: IO[str]) -> Iterator[WriteFunction]:
    """Write predictions to an open text file as one JSON list, which is terminated even after an exception."""
    separator = '\n'

    def write_prediction(prediction: Prediction) -> None:
        nonlocal separator
        file.write(separator + json.dumps(prediction.to_record()))
        separator = ',\n'

    file.write('[')
    try:
        yield write_prediction
    finally:
        file.write('\n]\n')


@contextmanager
def _open_record_file(path: Path, header: str, footer: str = '') -> Iterator[Callable[[str], None]]:
    """Yield a function that inserts text before ``footer``. A failed write is undone, so the file stays valid."""
    footer_bytes = footer.encode()
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(header.encode() + footer_bytes)
    with path.open('r+b', buffering=0) as file:

        def append_text(text: str) -> None:
            offset = file.seek(-len(footer_bytes), os.SEEK_END)
            content = text.encode(errors='backslashreplace') + footer_bytes
            try:
                with name_write_errors(path):
                    while content:
                        content = content[file.write(content) :]
            except BaseException:
                file.seek(offset)
                file.write(footer_bytes)
                file.truncate()
                raise

        yield append_text


@contextmanager
def _open_json_writer(directory: Path, classes: Sequence[str]) -> Iterator[WriteFunction]:
    separators = chain(['\n'], repeat(',\n'))
    with _open_record_file(directory / 'predictions.json', '[', '\n]\n') as append_text:
        yield lambda prediction: append_text(next(separators) + json.dumps(prediction.to_record()))


@contextmanager
def _open_csv_writer(directory: Path, classes: Sequence[str]) -> Iterator[WriteFunction]:
    header = '\ufefffile,frame,time_s,class,score,x1,y1,x2,y2\r\n'  # Excel detects UTF-8 only from the byte-order mark
    with _open_record_file(directory / 'predictions.csv', header) as append_text:

        def write_prediction(prediction: Prediction) -> None:
            record, buffer = prediction.to_record(), io.StringIO()
            source_cells = escape_csv_cell(record.file), record.frame, record.time_s
            csv.writer(buffer).writerows(
                [*source_cells, escape_csv_cell(detection.class_), detection.score, *detection.box_xyxy]
                for detection in record.detections
            )
            append_text(buffer.getvalue())

        yield write_prediction


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(''.join(f'{line}\n' for line in lines), encoding='utf-8')


@contextmanager
def _open_yolo_writer(directory: Path, classes: Sequence[str]) -> Iterator[WriteFunction]:
    _write_lines(directory / 'classes.txt', classes)

    def write_prediction(prediction: Prediction) -> None:
        corners = prediction.detections.boxes_xyxy.astype(float) / (prediction.image.shape[1::-1] * 2)
        boxes_cxcywh = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
        rows = zip(prediction.detections.labels, boxes_cxcywh, strict=True)
        frame_suffix = '' if prediction.frame is None else f'/{prediction.frame:06d}'
        path = directory / 'labels' / f'{prediction.source.stem}{frame_suffix}.txt'
        _write_lines(path, (f'{label} {x:.6f} {y:.6f} {w:.6f} {h:.6f}' for label, (x, y, w, h) in rows))

    yield write_prediction


@contextmanager
def _open_overlay_writer(directory: Path, classes: Sequence[str]) -> Iterator[WriteFunction]:
    video_writers: dict[Source, VideoWriter] = {}
    with ExitStack() as stack:

        def write_prediction(prediction: Prediction) -> None:
            source, overlay = prediction.source, draw_detections(prediction.image, prediction.detections)
            if isinstance(source.content, StillImage):
                write_image(directory / 'pictures' / f'{source.stem}.jpg', overlay)
                return
            frame_rate = source.content.frame_rate
            if source not in video_writers:
                stack.close()  # the previous video
                path = directory / 'pictures' / f'{source.stem}.mp4'
                video_writers[source] = stack.enter_context(VideoWriter(path, frame_rate))
            # A live source skips frames, so the timestamps determine how long each frame is shown.
            video_writers[source].write(overlay, prediction.time_s if source.is_live or not frame_rate else None)

        yield write_prediction


WRITERS: dict[str, WriterFactory] = {
    'pictures': _open_overlay_writer,
    'json': _open_json_writer,
    'csv': _open_csv_writer,
    'labels': _open_yolo_writer,
}
"""The output formats, by their ``--save`` name."""


@dataclass(frozen=True)
class PredictionWriter:
    """Writes predictions to a directory in several formats.

    Attributes:
        directory: The output directory.
        formats: Keys of ``WRITERS``.
    """

    directory: Path
    formats: tuple[str, ...]

    @classmethod
    def from_options(
        cls, out: str | os.PathLike[str] | None, save: str | Sequence[str] | None, input_paths: Iterable[Path]
    ) -> Self | None:
        """Validate the output options. Return None if nothing is to be written.

        Args:
            out: A new or empty directory, or that of an interrupted run.
            save: Keys of ``WRITERS``; by default all.
            input_paths: ``out`` must not be inside any of these.
        """
        save = [save] if isinstance(save, str) else save
        for name in save or ():
            if name not in WRITERS:
                raise ConfigError(
                    f'--save has no format {name!r}{format_suggestion(name, WRITERS)}. Valid: {", ".join(WRITERS)}.'
                )
        if out is None:
            if save:
                raise ConfigError('--save needs an output directory. Add --out DIR.')
            return None
        directory = validate_output_directory(out, *input_paths, allow_incomplete=True)
        return cls(directory, tuple(dict.fromkeys(save or WRITERS)))

    def write_predictions(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        """Write and yield each prediction. The directory is created with the first."""
        write_functions: list[WriteFunction] = []
        with ExitStack() as stack:
            for prediction in predictions:
                if not write_functions:
                    stack.enter_context(open_output_directory(self.directory))
                    classes = prediction.detections.classes
                    write_functions = [
                        stack.enter_context(WRITERS[name](self.directory, classes)) for name in self.formats
                    ]
                for write in write_functions:
                    write(prediction)
                yield prediction
