"""Exit statuses."""

from collections.abc import Collection

ANSWERED, BAD_INPUT, INFEASIBLE, UNKNOWN = 0, 1, 3, 4
BROKEN_PIPE = 141
_signal_received = 2  # SIGINT, unless another is noted


def status_of_batch(statuses: Collection[str]) -> int:
    ranked = (("error", BAD_INPUT), ("skipped", BAD_INPUT), ("unknown", UNKNOWN), ("infeasible", INFEASIBLE))
    return next((code for status, code in ranked if status in statuses), ANSWERED)


def on_termination(number: int, _: object) -> None:
    """SIGTERM is treated as Ctrl-C is, so that the best answer so far is still printed."""
    note_signal(number)
    raise KeyboardInterrupt


def note_signal(number: int) -> None:
    global _signal_received
    _signal_received = number


def interrupted() -> int:
    return 128 + _signal_received
