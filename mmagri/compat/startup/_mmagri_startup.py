"""Let OpenMMLab's own scripts run on ``mmcv-lite``. The wheel installs this module, and a ``.pth`` file imports it.

Those scripts import ``mmcv._ext`` before they read a config, so ``custom_imports`` comes too late. The finder below
is the last one, and so acts only where that import would otherwise fail. Until then it imports nothing.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class _ExtensionFinder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != 'mmcv._ext' or 'mmagri.compat' in sys.modules:  # mmagri.compat looks for the compiled module
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        import mmagri.compat  # noqa: F401

        return sys.modules[spec.name]

    def exec_module(self, module: ModuleType) -> None:
        pass


sys.meta_path.append(_ExtensionFinder())
