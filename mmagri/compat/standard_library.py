"""Replace MMEngine's and MMCV's calls to ``pkgutil.find_loader``, which Python 3.14 removed."""

import importlib.util
from types import SimpleNamespace

import mmcv.utils.ext_loader
import mmengine.utils.dl_utils.misc


def install_patch() -> None:
    """Rebind ``pkgutil`` in the two calling modules. They only compare the result with None."""
    for module in (mmengine.utils.dl_utils.misc, mmcv.utils.ext_loader):
        module.pkgutil = SimpleNamespace(find_loader=importlib.util.find_spec)
