"""Bound MMEngine's scalar histories.

``HistoryBuffer`` copies its whole array on every update and keeps a million values, so steps slow down during a run.
"""

from mmengine.logging import MessageHub


def limit_scalar_history(message_hub: MessageHub, max_length: int) -> None:
    """Limit each scalar that ``message_hub`` has logged so far to its last ``max_length`` values."""
    for history in message_hub.log_scalars.values():
        history.max_length = max_length
