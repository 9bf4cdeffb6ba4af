"""Frame times for compressed audio, from sample counts and container timestamps."""

from collections.abc import Callable

MAX_JITTER_SECONDS = 0.2
MAX_UNVERIFIED_GAP_SECONDS = 600
MAX_SILENCE_SECONDS = 24 * 3600  # the total of all gaps in a file, which bounds the decoding time


class FrameClock:
    """Counts samples, which is exact, and follows a forward jump in the timestamps if it is a gap in the recording.

    `get_final_timestamp` reads the whole file, so it is called only for a long jump.
    """

    def __init__(self, time: float | None, max_gap_seconds: float, get_final_timestamp: Callable[[], float]) -> None:
        """`time` is that of the first frame, or None to take it from that frame's timestamp after a seek."""
        self._time = time
        self._max_gap_seconds = max_gap_seconds
        self._get_final_timestamp = get_final_timestamp
        self._silence_seconds = 0.0
        self.ignored_jump_time: float | None = None  # the first time at which a jump was not followed

    def advance_frame(self, timestamp: float | None, duration: float) -> float:
        """Return the start time of the next frame, which lasts `duration` seconds."""
        if self._time is None:
            self._time = float("inf") if timestamp is None else timestamp
        elif timestamp is not None and timestamp - self._time > MAX_JITTER_SECONDS:
            if self._is_gap(timestamp, timestamp - self._time):
                self._silence_seconds += timestamp - self._time
                self._time = timestamp
            elif self.ignored_jump_time is None:
                self.ignored_jump_time = self._time
        start = self._time
        self._time += duration
        return start

    def _is_gap(self, timestamp: float, jump_seconds: float) -> bool:
        if jump_seconds > self._max_gap_seconds or self._silence_seconds + jump_seconds > MAX_SILENCE_SECONDS:
            return False
        if jump_seconds <= MAX_UNVERIFIED_GAP_SECONDS:
            return True
        # After a corrupt timestamp the stream returns to its earlier clock, and so ends before that timestamp.
        return timestamp <= self._get_final_timestamp() + MAX_JITTER_SECONDS
