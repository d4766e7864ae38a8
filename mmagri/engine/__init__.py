"""Training runs: planning, the runner, resuming and scoring; and inference from a checkpoint."""

import mmagri.compat  # noqa: F401
