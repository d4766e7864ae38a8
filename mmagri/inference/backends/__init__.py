"""One module per inference runtime, each registered in ``mmagri.inference.export_format.EXPORT_FORMATS``."""

from mmagri.inference.backends.base import Backend as Backend
from mmagri.inference.backends.base import to_network_input as to_network_input
