"""Detect plants in images, directories, videos or a camera's frames."""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from typing import IO, TYPE_CHECKING

from mmagri import apis
from mmagri.cli.arguments import Options, add_function_arguments
from mmagri.cli.output import Output, discard_stdout
from mmagri.cli.signals import get_exit_status
from mmagri.core.logging import logger
from mmagri.core.progress import track_progress

if TYPE_CHECKING:
    from mmagri.inference.prediction import Prediction


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_function_arguments(parser, apis.predict_stream, ['model', 'sources'], sources={'nargs': '+'})


def run_command(options: Options, as_json: bool) -> Output:
    """Print a line for each image as it is done, or with ``as_json`` collect the document in a temporary file."""
    stream = apis.predict_stream(**options)
    from mmagri.inference.writers import open_json_list_writer

    json_file = tempfile.TemporaryFile('w+') if as_json else None  # noqa: SIM115 (closed by _read_lines)
    class_counts: Counter[str] = Counter()
    image_count, exit_status, start_time_s = 0, 0, time.monotonic()
    with ExitStack() as stack:
        write = stack.enter_context(open_json_list_writer(json_file)) if json_file else _print_prediction
        predictions = stack.enter_context(closing(iter(stream)))
        try:
            for prediction in track_progress(predictions, 'Predicting', stream.count_expected_images()):
                image_count += 1
                class_counts.update(prediction.detections.names)
                try:
                    write(prediction)
                except BrokenPipeError:
                    if 'out' not in options:
                        raise
                    discard_stdout()  # the lines only report progress, and the files hold the results
        except KeyboardInterrupt as interrupt:  # how a camera is stopped; the results so far are kept
            exit_status = get_exit_status(interrupt)
    thresholds = stream.predictor.info.get_thresholds(options.get('score')).values()
    lower, upper = min(thresholds), max(thresholds)
    limit = f'a score of {lower:.3g} or more' if lower == upper else f'class thresholds of {lower:.3g} to {upper:.3g}'
    logger.info(
        f'{image_count} image{"s" * (image_count != 1)} in {time.monotonic() - start_time_s:.1f} s: '
        f'{_format_counts(class_counts)} at {limit}. '
        + (f'Saved in {options["out"]}' if 'out' in options else 'Add --out DIR to save images and tables.')
    )
    if stream.failures:
        logger.error(f'error: {len(stream.failures)} of the sources could not be read; each is named above.')
    return Output(json_file and _read_lines(json_file), exit_status=exit_status or int(bool(stream.failures)))


def _print_prediction(prediction: Prediction) -> None:
    frame = '' if prediction.frame is None else f' frame {prediction.frame}'
    print(f'{prediction.source}{frame}: {_format_counts(prediction.detections.names)}', flush=True)


def _format_counts(names: Iterable[str]) -> str:
    return ', '.join(f'{count} {name}' for name, count in sorted(Counter(names).items())) or 'nothing'


def _read_lines(file: IO[str]) -> Iterator[str]:
    with file:
        file.seek(0)
        yield from file
