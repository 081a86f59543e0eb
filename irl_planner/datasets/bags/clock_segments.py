"""Splitting of a bag at resets of the clock, and the time of each message on that clock."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from irl_planner.core.arrays import Floats
from irl_planner.core.transforms import CLOCK_RESET_THRESHOLD
from irl_planner.datasets.bags.contents import ORDER, POSE, RECEIVED, STAMP, PoseTables

_MAX_CLOCK_OFFSET = 3.0  # [s] from the pose stamps beyond which a topic is on another clock
_MIN_RECEIVE_SPAN_RATIO = 0.05  # span of the receive times over the span of the stamps
_MIN_POSE_COUNT = 10  # poses that a clock segment needs if the bag has several
_MAX_RESET_COUNT = 10  # more resets, and more than one per 100 poses, mean two interleaved clocks


@dataclass
class ClockSegment:
    """The messages between two resets of the clock, such as restarts of a simulator."""

    order_range: tuple[float, float]
    """The half-open range of the messages' `ORDER` values."""
    reference_times: Floats
    """(N, 3) `ORDER`, `RECEIVED` and `STAMP` of the pose series that defines the clock."""
    pose_tables: PoseTables = field(default_factory=dict)
    """The poses in this segment, with strictly increasing stamps on the reference clock."""

    def compute_times(self, table: Floats) -> Floats:
        """Return the (N,) times [s] of the messages in `table` on the reference clock.

        These are their stamps, unless the topic is on another clock. Then they are interpolated
        from the receive times.
        """
        stamps, receive_times = table[:, STAMP], table[:, RECEIVED]
        reference_stamps = self.reference_times[:, STAMP]
        reference_received = np.maximum.accumulate(self.reference_times[:, RECEIVED])
        # The receive times of a converted bag are those of the conversion, and are meaningless.
        min_receive_span = _MIN_RECEIVE_SPAN_RATIO * np.ptp(reference_stamps)
        has_receive_times = np.ptp(reference_received) > min_receive_span
        if not len(table) or not has_receive_times:
            return stamps
        clipped = receive_times.clip(reference_received[0], reference_received[-1])
        interpolated = np.interp(clipped, reference_received, reference_stamps)
        expected_stamps = interpolated + receive_times - clipped  # extrapolated at both ends
        is_on_other_clock = abs(np.median(stamps - expected_stamps)) > _MAX_CLOCK_OFFSET
        return expected_stamps if is_on_other_clock else stamps

    def select_rows(self, table: Floats) -> Floats:
        """Return the rows of `table` in this segment, with `STAMP` on the reference clock.

        The rows are sorted by that time, and duplicates are removed.
        """
        start, stop = np.searchsorted(table[:, ORDER], self.order_range)
        rows = table[start:stop].copy()
        rows[:, STAMP] = self.compute_times(rows)
        # Near a reset, a few messages arrive out of order and land in the adjacent segment.
        rows = max(np.split(rows, _find_resets(rows[:, STAMP])), key=len)
        _, unique_indices = np.unique(rows[:, STAMP], return_index=True)
        return rows[unique_indices]


def split_at_clock_resets(tables: PoseTables) -> list[ClockSegment]:
    """Split the non-static pose `tables` into clock segments.

    The reference clock is that of the table whose position changes most often.
    """
    if not tables:
        return []
    tables = {key: _repair_stamps(table) for key, table in tables.items()}
    reference = max(tables.values(), key=lambda table: (_count_moves(table), len(table)))
    resets = _find_resets(reference[:, STAMP])
    order_ranges = pairwise([-math.inf, *reference[resets, ORDER], math.inf])
    segments = []
    for rows, order_range in zip(np.split(reference, resets), order_ranges, strict=True):
        if resets and len(rows) < _MIN_POSE_COUNT:
            continue
        segment = ClockSegment(order_range, rows[:, : STAMP + 1])
        for key, table in tables.items():
            selected_rows = segment.select_rows(table)
            if len(selected_rows):
                segment.pose_tables[key] = selected_rows
        segments.append(segment)
    return segments


def _repair_stamps(table: Floats) -> Floats:
    """Return `table` without outlier stamps, or with receive times if its stamps are constant."""
    stamps = table[:, STAMP]
    if len(table) > 1 and not np.ptp(stamps):
        table = table.copy()
        table[:, STAMP] = table[:, RECEIVED]
        return table
    if len(_find_resets(stamps)) > max(_MAX_RESET_COUNT, len(table) / 100):
        # Two nodes publish the series, on the wall clock and on simulated time. Keep the majority.
        sorted_stamps = np.sort(stamps)
        is_earlier_clock = stamps <= sorted_stamps[np.diff(sorted_stamps).argmax()]
        table = table[is_earlier_clock if is_earlier_clock.mean() >= 0.5 else ~is_earlier_clock]
        stamps = table[:, STAMP]
    previous, current, following = stamps[:-2], stamps[1:-1], stamps[2:]
    is_at_reset = following < previous
    is_between_neighbours = (current > previous - CLOCK_RESET_THRESHOLD) & (
        current < following + CLOCK_RESET_THRESHOLD
    )
    is_kept = np.ones(len(table), bool)
    is_kept[1:-1] = is_at_reset | is_between_neighbours
    return table[is_kept]


def _count_moves(table: Floats) -> int:
    positions = table[:, POSE][:, :2]
    return int(np.diff(positions, axis=0).any(axis=1).sum())


def _find_resets(stamps: Floats) -> list[int]:
    """Return the index of the first stamp after each backward jump of the clock."""
    return list(np.flatnonzero(np.diff(stamps) < -CLOCK_RESET_THRESHOLD) + 1)
