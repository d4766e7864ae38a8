"""Convert a trained network into a cheaper, equivalent one for inference."""

from itertools import pairwise

import torch
from mmcv.cnn import ConvModule
from mmdet.models.backbones.resnet import BasicBlock, Bottleneck, ResNet
from torch import nn

from mmagri.models.layers.conv import fuse_conv_bn
from mmagri.models.layers.depthwise import DepthwiseConv2d
from mmagri.models.layers.narrow_norm import NarrowBatchNorm2d


@torch.no_grad()
def fuse_model[M: nn.Module](model: M) -> M:
    """Reparameterize blocks and fuse BatchNorm into convolutions, in place. The result is for inference only.

    A block is reparameterized if it defines ``switch_to_deploy``, as MMYOLO's blocks do. A BatchNorm is fused only
    if its container determines the call order, so an unknown block is left unchanged.

    Args:
        model: The module to modify.

    Returns:
        ``model``, in eval mode.
    """
    _fuse_module(model)
    model.eval()  # OpenMMLab's backbones return None from eval()
    return model


def _fuse_module(module: nn.Module) -> None:
    if hasattr(type(module), 'switch_to_deploy'):
        module.switch_to_deploy()  # type: ignore[operator]
    for first_name, second_name in _list_consecutive_children(module):
        first, second = getattr(module, first_name), getattr(module, second_name)
        if _is_convolution(first) and _is_batch_norm(second):
            fuse_conv_bn(first, second)
            setattr(module, second_name, nn.Identity())
        elif _is_batch_norm(first) and _is_convolution(second) and second.groups == 1 and second.padding == (0, 0):
            _fuse_bn_conv(first, second)
            setattr(module, first_name, nn.Identity())
    for child in module.children():
        _fuse_module(child)


def _list_consecutive_children(module: nn.Module) -> list[tuple[str, str]]:
    """Return the name pairs of children where the second is the only consumer of the first's output."""
    if type(module).forward is nn.Sequential.forward:
        return list(pairwise(module._modules))
    if type(module).forward is ConvModule.forward and module.norm_name and module.order == ('conv', 'norm', 'act'):
        return [('conv', str(module.norm_name))]
    if isinstance(module, ResNet | BasicBlock | Bottleneck):
        return [
            (f'conv{index}', getattr(module, f'norm{index}_name'))
            for index in (1, 2, 3)
            if hasattr(module, f'conv{index}')
        ]
    return []


def _is_convolution(module: nn.Module) -> bool:
    """Match exact types: other subclasses may transform their weights or apply their own padding."""
    return type(module) in (nn.Conv2d, DepthwiseConv2d)


def _is_batch_norm(module: nn.Module) -> bool:
    """Match exact types: timm's subclass also applies an activation."""
    return type(module) in (nn.BatchNorm2d, NarrowBatchNorm2d, nn.SyncBatchNorm) and bool(
        module.track_running_stats and module.affine
    )


def _fuse_bn_conv(norm: nn.BatchNorm2d, conv: nn.Conv2d) -> None:
    """Fuse a BatchNorm into the unpadded, ungrouped convolution that follows it."""
    assert norm.running_var is not None and norm.running_mean is not None
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    bias = conv.weight.sum(dim=(2, 3)) @ (norm.bias - norm.running_mean * scale)
    conv.bias = nn.Parameter(bias if conv.bias is None else bias + conv.bias)
    conv.weight = nn.Parameter(conv.weight * scale[:, None, None])
