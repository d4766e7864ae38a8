"""Initialize the weight of MMDetection's ``L2Norm``.

Its constructor leaves uninitialized memory, so an SSD on which ``init_weights`` has not run can output NaN. A subclass
is not an option, because checkpoints name ``mmdet.SSDNeck``.
"""

from mmdet.models.necks.ssd_neck import L2Norm
from torch import nn


def initialize_l2_norms(model: nn.Module) -> None:
    """Fill the weight of each ``L2Norm`` in ``model`` with its ``scale``."""
    for module in model.modules():
        if isinstance(module, L2Norm):
            nn.init.constant_(module.weight, module.scale)
