"""Keep a class that an image's source never labeled from being trained as background."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch import Tensor, nn

from mmagri.core.errors import DataError


@contextmanager
def mask_unlabeled_classes(model: nn.Module, unlabeled: Tensor | None) -> Iterator[None]:
    """Zero the classification loss of the unlabeled classes while ``model`` computes its losses.

    A prior that is assigned to a box of another class keeps its whole loss, since that object's class is known.

    Args:
        model: A detector. Its ``loss_cls`` modules must map (B, priors, C) logits and targets to unreduced losses.
        unlabeled: (B, C) bool, or None if every class is labeled.

    Raises:
        DataError: If the detector computes its classification loss in another way.
    """
    if unlabeled is None:
        yield
        return
    call_count = 0

    def mask_losses(_: nn.Module, inputs: tuple[Tensor, ...], losses: Tensor) -> Tensor:
        nonlocal call_count
        if losses.ndim != 3 or losses.shape[::2] != unlabeled.shape:
            return losses
        call_count += 1
        return losses.masked_fill(unlabeled[:, None] & ~inputs[1].any(dim=2, keepdim=True), 0)

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if name.endswith('.loss_cls'):
                hooks.enter_context(module.register_forward_hook(mask_losses))
        yield
    if not call_count:
        raise DataError(
            "Some images have classes that their source never labeled, and this model's loss would train those objects "
            'as background. Train Sprout or a model with a YOLOv8 head, or pass --classes with the classes that every '
            'source labeled.'
        )
