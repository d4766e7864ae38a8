"""Run a predictor over image files and frame sources, one image at a time."""

from collections.abc import Generator, Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from mmagri.core.errors import DataError, MmagriError
from mmagri.core.logging import logger
from mmagri.core.numbers import parse_fraction, parse_positive_int
from mmagri.core.prefetch import prefetch_items
from mmagri.inference.prediction import Prediction
from mmagri.inference.predictor import Predictor
from mmagri.inference.sources import Source, StillImage
from mmagri.inference.writers import PredictionWriter
from mmagri.io.arrays import convert_to_bgr
from mmagri.io.video import Frame

type _ReadResult = np.ndarray | Frame | MmagriError


class PredictionStream:
    """An iterable of :class:`Prediction` that retains none of them. Create it with :func:`mmagri.predict_stream`.

    Attributes:
        predictor: The loaded model.
        sources: The inputs, in order.
        failures: A message for each source that has failed so far. Each is logged, and iteration continues.
    """

    def __init__(
        self,
        predictor: Predictor,
        sources: Sequence[Source],
        failures: Sequence[str] = (),
        score: float | None = None,
        max_frames: int | None = None,
        writer: PredictionWriter | None = None,
    ) -> None:
        score = None if score is None else parse_fraction(score, '--score')
        max_frames = None if max_frames is None else parse_positive_int(max_frames, '--max-frames')
        self.predictor, self.sources, self.failures = predictor, sources, list(failures)
        self._score, self._max_frames, self._writer = score, max_frames, writer

    def count_expected_images(self) -> int | None:
        """Return the expected number of predictions, or None if the length of a source is unknown."""
        total_count = 0
        for source in self.sources:
            try:
                count = 1 if isinstance(source.content, StillImage) else source.content.frame_count
            except MmagriError:
                continue  # iteration reports it
            if count is None:
                return None
            total_count += min(count, self._max_frames or count)
        return total_count

    def __iter__(self) -> Generator[Prediction]:
        """Yield the predictions in order.

        Raises:
            DataError: If no image could be read.
        """
        predictions = self._iter_predictions()
        yield from self._writer.write_predictions(predictions) if self._writer else predictions

    def _iter_predictions(self) -> Iterator[Prediction]:
        logged_count, has_image, tile_size = 0, False, self.predictor.info.tile_size
        for source, result in self._read_sources():
            if isinstance(result, MmagriError):
                self.failures.append(str(result))
            else:
                has_image = True
            if has_image:  # earlier failures are deferred: if no image follows, they are raised instead
                for failure in self.failures[logged_count:]:
                    logger.warning(failure)
                logged_count = len(self.failures)
            if isinstance(result, Frame):
                detections = self.predictor(result.image, self._score)
                yield Prediction(source, result.image, detections, result.index, result.time_s, tile_size)
            elif isinstance(result, np.ndarray):
                yield Prediction(source, result, self.predictor(result, self._score), tile_size=tile_size)
        if not has_image:
            raise DataError('\n'.join(self.failures) or 'The sources yielded no frame.')

    def _read_sources(self) -> Iterator[tuple[Source, _ReadResult]]:
        for is_live, sources in groupby(self.sources, lambda source: source.is_live):
            results = ((source, result) for source in list(sources) for result in self._read_source(source))
            yield from results if is_live else prefetch_items(results)  # prefetched live frames would be stale

    def _read_source(self, source: Source) -> Iterator[_ReadResult]:
        try:
            if isinstance(source.content, StillImage):
                yield convert_to_bgr(source.content, self.predictor.info.white_level)
            else:
                yield from islice(source.content, self._max_frames)
        except MmagriError as error:
            if isinstance(source.content, StillImage) and not isinstance(source.content, Path):
                raise  # an invalid argument; skipping it would misalign the results with the caller's list
            yield error
