"""Make ``package::`` config bases work.

MMEngine finds a package through ``pkg_resources``, which setuptools no longer ships. It also knows only a fixed
list of packages, and sets ``_scope_`` to the package on every module config, whereas mmagri registers in
MMYOLO's scope.
"""

import importlib.util
from pathlib import Path

import mmengine.config.config
import mmengine.hub.hub
from mmengine.config import Config

from mmagri.io.files import get_resource_directory

_PREFIX = 'mmagri::'


def _is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def _get_installed_path(package: str) -> str:
    return str(Path(importlib.import_module(package).__path__[0]))


def install_patch() -> None:
    """Replace the lookup functions in each module that has imported them."""
    mmengine.config.config.is_installed = _is_installed
    mmengine.config.config.get_installed_path = _get_installed_path
    mmengine.hub.hub.get_installed_path = _get_installed_path
    get_stock_path = Config._get_cfg_path

    def get_config_path(cfg_path: str, filename: str) -> tuple[str, str | None]:
        if cfg_path.startswith(_PREFIX):
            return str(get_resource_directory('configs') / cfg_path.removeprefix(_PREFIX)), None
        return get_stock_path(cfg_path, filename)

    Config._get_cfg_path = staticmethod(get_config_path)
