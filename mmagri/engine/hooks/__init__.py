"""Training hooks. Importing this package registers them."""

from mmagri.engine.hooks import (  # noqa: F401
    ema,
    hard_negatives,
    image_budget,
    lr_schedule,
    progress,
    pseudo_labels,
    run_record,
    time_budget,
)
