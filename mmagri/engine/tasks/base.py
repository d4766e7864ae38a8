"""The training task interface and its registry."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from mmengine.dataset import Compose
from mmengine.dist import get_world_size
from mmengine.registry import Registry
from torch import Tensor, nn

from mmagri.core.errors import ConfigError, format_suggestion
from mmagri.datasets.batch import Batch

TASKS = Registry('training task', scope='mmyolo')


class TrainingTask(nn.Module):
    """Computes the losses of a batch. Subclasses implement :meth:`forward`.

    Every submodule is moved to the training device and saved in ``last.pth``, and its trainable parameters are
    optimized. Only :meth:`get_deployed_model` reaches ``model.pth``.

    Args:
        model: The detector that the config's ``model`` describes. The runner passes it.
        loss_reduction: ``sum`` or ``mean``: how the detector's losses are reduced over a batch. The runner passes it.
        batch_transforms: Configs of registered transforms from a :class:`Batch` to a :class:`Batch`. They run on the
            training device, once per step, before the batch is split into micro-batches.
    """

    def __init__(self, model: nn.Module, loss_reduction: str, batch_transforms: Sequence[dict] = ()) -> None:
        super().__init__()
        self.model: Any = model
        self.teacher: Any = None
        self.loss_reduction, self.transform_batch = loss_reduction, Compose(batch_transforms)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Return the losses of a micro-batch, under autocast. Values whose key contains ``loss`` are summed."""
        raise NotImplementedError

    def enable_static_shapes(self) -> bool:
        """Switch to losses without host synchronization if there are any, and return whether there are."""
        return False

    def get_deployed_model(self) -> nn.Module:
        """Return the module whose EMA is validated and saved. It must have the architecture of ``model``."""
        return self.model

    def set_teacher(self, teacher: nn.Module) -> None:
        """Store ``teacher`` as ``self.teacher``, without gradients and permanently in eval mode."""
        self.teacher = teacher.requires_grad_(False).eval()

    def reduce_loss(self, image_losses: Tensor) -> Tensor:
        """Reduce (B,) ``image_losses`` like the detector's, so that micro-batches and processes do not affect them."""
        return image_losses.sum() * get_world_size() if self.loss_reduction == 'sum' else image_losses.mean()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.teacher is not None:
            self.teacher.eval()
        return self


def build_task(task_cfg: Mapping[str, Any] | None, model: nn.Module, loss_reduction: str) -> TrainingTask:
    """Build a registered task around ``model``.

    Args:
        task_cfg: The ``task`` setting; None selects ``DetectionTask``.
        model: The detector.
        loss_reduction: The model family's ``loss_reduction``.

    Raises:
        ConfigError: If the type is not registered, or rejects its arguments.
    """
    arguments = dict(task_cfg or dict(type='DetectionTask'))
    name = arguments.pop('type')
    if name not in TASKS.module_dict:
        raise ConfigError(
            f'task.type {name!r}{format_suggestion(str(name), TASKS.module_dict)} is not registered. Correct it, '
            'or add its module to custom_imports.'
        )
    try:
        return TASKS.module_dict[name](model=model, loss_reduction=loss_reduction, **arguments)
    except (TypeError, ValueError, KeyError) as error:
        raise ConfigError(f'task {name} cannot be built from {arguments}. {type(error).__name__}: {error}') from error
