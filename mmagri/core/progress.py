"""Progress reporting on standard error."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta

from mmagri.core.logging import logger

_LOG_INTERVAL_S = 20
_TOTAL_TOLERANCE = 0.03  # a new total restarts the bar's estimate of the speed


def format_duration(seconds: float) -> str:
    """Format a duration as ``1:02:03`` or ``2 days, 1:02:03``."""
    return str(timedelta(seconds=round(seconds)))


def track_progress[T](
    items: Iterable[T], description: str, total: int | Callable[[], int] | None = None
) -> Iterator[T]:
    """Yield ``items`` and report the remaining time: as a bar on a terminal, otherwise as a log line every 20 s.

    Args:
        items: The iterable.
        description: The label of the bar or line.
        total: The number of items, or a function that returns its current value; by default the length of a sequence.
    """
    if total is None and isinstance(items, Sequence):
        total = len(items)
    get_total = total if callable(total) else lambda: total
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        # rich redirects standard output to print above the bar, which would bypass a pipe or a file.
        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
            task_id = bar.add_task(escape(description), total=(shown_total := get_total()))
            for item in bar.track(items, shown_total, task_id=task_id):
                yield item
                if callable(total) and not math.isclose(total(), shown_total or 0, rel_tol=_TOTAL_TOLERANCE):
                    bar.update(task_id, total=(shown_total := total()))
        return
    start_s = last_log_s = time.monotonic()
    for count, item in enumerate(items, 1):
        yield item
        if (now_s := time.monotonic()) - last_log_s >= _LOG_INTERVAL_S:
            last_log_s, item_s, item_count = now_s, (now_s - start_s) / count, get_total()
            eta = f' of {item_count}, {format_duration(item_s * (item_count - count))} left' if item_count else ''
            logger.info(f'{description}: {count}{eta}')
