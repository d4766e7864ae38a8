"""The training dataset, its sampler, collation, image cache and transforms. Importing this package registers them."""

import mmagri.compat  # noqa: F401
from mmagri.datasets import batch, dataset, sampler  # noqa: F401
from mmagri.datasets.transforms import color, geometry, loading, mixing, stock, window_grid  # noqa: F401
