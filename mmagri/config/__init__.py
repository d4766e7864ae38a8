"""Config files: schema, loading and expansion."""

import mmagri.compat  # noqa: F401
