"""``mmagri.flops``."""

import os
from collections.abc import Mapping
from typing import Any

from mmagri.core.arguments import normalize_arguments
from mmagri.core.framework_lock import lock_framework
from mmagri.core.packages import require_training_stack
from mmagri.structures.results.complexity import ComplexityResult


@lock_framework()
@normalize_arguments
def flops(
    *configs: str | os.PathLike[str],
    shape: int | None = None,
    num_classes: int | None = None,
    breakdown: int = 0,
    cfg_options: Mapping[str, Any] | None = None,
) -> list[ComplexityResult]:
    """Count the parameters, operations and file size of each config's model, before and after fusion.

    Args:
        *configs: Config paths, or names of shipped configs.
        shape: Input height and width in pixels. Defaults to each config's img_size.
        num_classes: Number of classes. Defaults to that of each config's default dataset.
        breakdown: Also report submodules down to this depth; 1 lists the backbone, neck and head.
        cfg_options: Config overrides, by dotted key.

    Returns:
        One result per config, in the same order.
    """
    require_training_stack('Counting operations')
    from mmagri.analysis.complexity import measure_configs

    return measure_configs(configs, shape, num_classes, breakdown, cfg_options)
