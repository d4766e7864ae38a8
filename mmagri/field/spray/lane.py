"""What is known about the strip of ground below one nozzle."""

import math

from mmagri.field.spray.intervals import Intervals, merge_intervals, subtract_intervals


class Lane:
    """The targets, protected plants and unobserved ground of one lane, as intervals in meters traveled.

    Call :meth:`plan_pulses` after a change.

    Args:
        unobserved_margin_m: The distance that spray keeps from unobserved ground.

    Attributes:
        targets: Padded targets. New ones are appended in any order.
        protected: Padded protected plants, likewise.
        blocked: Where no spray may land: ``protected`` and the unobserved ground.
        pulses: The targets outside ``blocked`` that the boom has not yet passed.
    """

    def __init__(self, unobserved_margin_m: float) -> None:
        self._unobserved_margin_m = unobserved_margin_m
        self._unobserved: Intervals = [(-math.inf, math.inf)]
        self._completed_m = -math.inf
        self.targets: Intervals = []
        self.protected: Intervals = []
        self.blocked: Intervals = self._unobserved.copy()
        self.pulses: Intervals = []

    def mark_observed(self, start_m: float, end_m: float, cutoff_m: float) -> None:
        """Record that a frame showed the lane from ``start_m`` to ``end_m``, and forget it before ``cutoff_m``."""
        if start_m < end_m:
            self._unobserved = subtract_intervals(self._unobserved, [(start_m, end_m)])
        self._unobserved = merge_intervals([(-math.inf, cutoff_m), *self._unobserved])

    def widen_blocked(self, backward_m: float, forward_m: float, limit_m: float) -> None:
        """Keep blocked ground blocked whether or not the odometer's movements were real.

        Args:
            backward_m: The uncertain distance in reverse.
            forward_m: The uncertain distance forward.
            limit_m: The far end of the current view, beyond which no interval is extended.
        """
        self.protected, self._unobserved = (
            merge_intervals((start - backward_m, max(end, min(end + forward_m, limit_m))) for start, end in intervals)
            for intervals in (self.protected, self._unobserved)
        )

    def plan_pulses(self, cutoff_m: float) -> None:
        """Recompute ``blocked`` and ``pulses``. Ground before ``cutoff_m`` becomes unobserved."""
        self.targets, self.protected = (
            [interval for interval in merge_intervals(intervals) if interval[1] > cutoff_m]
            for intervals in (self.targets, self.protected)
        )
        self._unobserved = merge_intervals([(-math.inf, cutoff_m), *self._unobserved])
        margin_m = self._unobserved_margin_m
        padded = [(start - margin_m, end + margin_m) for start, end in self._unobserved]
        self.blocked = merge_intervals(self.protected + padded)
        self.pulses = [pulse for pulse in self.compute_spray_intervals() if pulse[1] > self._completed_m]

    def compute_spray_intervals(self) -> Intervals:
        """Return the recently sprayed and the planned intervals."""
        return subtract_intervals(self.targets, self.blocked)

    def complete_pulses(self, position_m: float) -> bool:
        """Remove the pulses that end at or before ``position_m``, and return whether there were any."""
        pulse_count = len(self.pulses)
        while self.pulses and self.pulses[0][1] <= position_m:
            self._completed_m = self.pulses.pop(0)[1]
        return len(self.pulses) < pulse_count

    def find_next_block(self, position_m: float) -> float:
        """Return the start of the first blocked interval that ends after ``position_m``."""
        return next(start for start, end in self.blocked if end > position_m)
