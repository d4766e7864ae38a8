"""The runner and its loops. Importing this package registers every type that an expanded config names."""

import mmagri.datasets
import mmagri.engine.hooks
import mmagri.engine.optimizers  # noqa: F401
from mmagri.engine.runner import evaluation, loop, metric, runner  # noqa: F401
