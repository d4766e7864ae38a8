"""Add a project's modules to the checkpoint allow-list."""

from mmagri.checkpoint.allow_list import allowed_types


def allow_model_part[Module: (type, str)](part: Module) -> Module:
    """Allow checkpoints to build a registered class. Use it as a decorator, or call it with a ``type`` name.

    Args:
        part: The class or its registered name. It is returned unchanged.
    """
    allowed_types.add(part if isinstance(part, str) else part.__name__)
    return part
