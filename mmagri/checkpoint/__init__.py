"""The checkpoint format, its migrations and allow-list, and weight transfer."""

import mmagri.compat  # noqa: F401
