"""Replace MMCV's compiled module, which has no wheel for a current PyTorch.

MMDetection and MMYOLO do not import without ``mmcv._ext``, although their box detectors need only NMS and
RoIAlign, which torchvision has. An installed compiled module is not replaced.
"""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import torchvision
from torch import Tensor

from mmagri.core.errors import MissingPackageError

_MODULE_NAME = 'mmcv._ext'


class _ExtensionStub(ModuleType):
    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        boxes = boxes.float()
        return torchvision.ops.nms(boxes + boxes.new_tensor([0, 0, offset, offset]), scores.float(), iou_threshold)

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith('__'):
            raise AttributeError(name)

        def raise_missing_operator(*args: Any, **kwargs: Any) -> NoReturn:
            remedy = 'Set use_torchvision=True on RoIAlign' if 'roi_align' in name else 'Use another module'
            raise MissingPackageError(f'The operator {name} is only in the compiled MMCV. {remedy}, or build mmcv.')

        return raise_missing_operator


def install_patch() -> None:
    """Provide ``mmcv._ext`` unless it exists."""
    if importlib.util.find_spec(_MODULE_NAME) is None:
        sys.modules[_MODULE_NAME] = _ExtensionStub(_MODULE_NAME)
        sys.modules[_MODULE_NAME].__spec__ = importlib.machinery.ModuleSpec(_MODULE_NAME, None)
