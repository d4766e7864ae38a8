"""Every patch to the frozen OpenMMLab releases. Import this package before ``mmdet`` or ``mmyolo``.

Importing it installs the global patches. The other modules hold subclasses and functions that apply to one object.
"""

from mmagri.compat import dataloader, mmcv_ops, packages, standard_library, stock_checkpoints, warning_filters

mmcv_ops.install_patch()
dataloader.install_patch()
packages.install_patch()
standard_library.install_patch()
stock_checkpoints.install_patch()
warning_filters.install_patch()
