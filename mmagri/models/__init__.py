"""Model components. Importing this package registers them with MMYOLO's registries.

Every module in the package is imported, so a new file with ``@MODELS.register_module()`` needs no other edit.
"""

import importlib
import pkgutil

from mmagri.compat import yolox_head

yolox_head.install_patch()

for _module in pkgutil.walk_packages(__path__, f'{__name__}.'):
    importlib.import_module(_module.name)
