"""One optimizer step, with gradient accumulation over micro-batches."""

import gc
import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import torch
from mmengine.dist import get_world_size
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from mmagri.compat.blockwise_assigners import use_blockwise_assigners
from mmagri.compat.float32_heads import keep_losses_in_float32
from mmagri.core.errors import TrainingError
from mmagri.core.logging import logger
from mmagri.datasets.batch import Batch
from mmagri.engine.cuda_graphs import GraphedFunction
from mmagri.engine.hardware import compute_micro_batch_size, convert_memory_errors
from mmagri.engine.precision import autocast, use_tf32
from mmagri.engine.runner.loss_log import LossLog
from mmagri.engine.tasks import build_task
from mmagri.models.dense_heads.yolov8_loss import use_yolov8_loss

_LOSS_READ_INTERVAL = 10  # steps, with static shapes; MMEngine's default logging interval


class TrainStep:
    """Runs a task on a batch and updates its parameters.

    It replaces ``OptimWrapper``'s accumulation, which divides the gradient of a summed loss by the micro-batch count.

    Args:
        model: The detector, on the training device.
        precision: ``float32``, ``bfloat16`` or ``float16``.
        micro_batch: The maximum number of images in one forward pass.
        loss_reduction: ``sum`` or ``mean``: how the detector's losses are reduced over the images of a batch.
        max_grad_norm: The norm to which gradients are clipped; None disables clipping.
        task: The config of a registered task; None selects ``DetectionTask``.
        static_shapes: Avoid host synchronization. The task's losses take the padded batch if they can, and are read
            and checked only at intervals: the caller must read ``loss_log`` before it saves the parameters.
            On one CUDA device, the forward and backward passes are then replayed as a CUDA graph.
        split_on_out_of_memory: If the device runs out of memory, halve the micro-batch size and repeat the step.
    """

    def __init__(
        self,
        model: nn.Module,
        precision: str,
        micro_batch: int,
        loss_reduction: str,
        max_grad_norm: float | None,
        task: Mapping[str, Any] | None = None,
        static_shapes: bool = False,
        split_on_out_of_memory: bool = True,
    ) -> None:
        self.model: Any = model
        self.device, self.precision = next(model.parameters()).device, precision
        self.micro_batch_size, self.max_grad_norm = micro_batch, max_grad_norm
        self.static_shapes, self.loss_log = static_shapes, LossLog()
        # DistributedDataParallel cannot repeat a backward pass that failed on one rank.
        self._splits_batch = split_on_out_of_memory and get_world_size() == 1
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=precision == 'float16')
        self.task = build_task(task, model, loss_reduction)
        for module in self.task.children():  # the child's own to() also updates a detector's data preprocessor
            module.to(self.device)
        self.task.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.parameters = [parameter for parameter in self.task.parameters() if parameter.requires_grad]
        self._graphed_pass = None
        if static_shapes and not self.task.enable_static_shapes():
            logger.warning('machine.static_shapes only defers the logging: this model or task needs dynamic shapes.')
        elif static_shapes and self.device.type == 'cuda' and get_world_size() == 1:
            self._graphed_pass = GraphedFunction(self._compute_gradients)
        self._norms = [module for module in self.task.modules() if isinstance(module, nn.BatchNorm2d)]
        use_yolov8_loss(self.task)
        keep_losses_in_float32(self.task)
        use_blockwise_assigners(self.task)
        for module in self.task.modules():
            if isinstance(module, nn.SiLU):
                module.inplace = False  # its backward pass needs the input, which autograd would have to copy
        self._wrapped_task: Any = self.task
        if get_world_size() > 1:
            device_ids = [self.device.index] if self.device.type == 'cuda' else None
            self._wrapped_task = DistributedDataParallel(self.task, device_ids, broadcast_buffers=False)

    def backward(self, batch: Batch | dict[str, list[Any]]) -> dict[str, float]:
        """Accumulate the gradient of ``batch``, and return each loss as a mean per image.

        Args:
            batch: A batch on any device, or the lists of ``inputs`` and ``data_samples`` from ``pseudo_collate``.
        """
        if isinstance(batch, dict):
            targets = [sample.gt_instances for sample in batch['data_samples']]
            boxes, labels = [target.bboxes for target in targets], [target.labels for target in targets]
            batch = Batch.from_ragged(torch.stack(batch['inputs']), boxes, labels)
        totals, divisor = self.accumulate_gradients(batch)
        return {name: float(total) / divisor for name, total in totals.items()}

    def accumulate_gradients(self, batch: Batch) -> tuple[dict[str, Tensor], int]:
        """Accumulate the gradient of ``batch``. Return the losses, and their divisor for a mean per image."""
        return self._run_micro_batches(self._prepare_batch(batch))

    def _prepare_batch(self, batch: Batch) -> Batch:
        return self.task.transform_batch(batch.to(self.device))

    def _compute_gradients(self, *tensors: Tensor) -> tuple[dict[str, Tensor], int, list[Tensor | None]]:
        """Return the losses of ``Batch(*tensors)``, their divisor, and the gradient of each parameter."""
        return *self._run_micro_batches(Batch(*tensors)), [parameter.grad for parameter in self.parameters]

    def _replay_gradients(self, batch: Batch) -> tuple[dict[str, Tensor], int]:
        assert self._graphed_pass is not None
        tensors = list(self._prepare_batch(batch).pad_to_bucket().tensors.values())
        momentums = tuple(norm.momentum for norm in self._norms)  # EMAHook warms them up
        losses, divisor, gradients = self._graphed_pass(tensors, momentums)
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient
        return losses, divisor

    def _run_micro_batches(self, device_batch: Batch) -> tuple[dict[str, Tensor], int]:
        batch_size, is_summed = len(device_batch), self.task.loss_reduction == 'sum'
        totals: dict[str, Any] = defaultdict(float)
        for start in range(0, batch_size, self.micro_batch_size):
            micro_batch = device_batch[start : start + self.micro_batch_size]
            weight = 1 if is_summed else len(micro_batch) / batch_size
            skip_all_reduce = self._wrapped_task is not self.task and start + len(micro_batch) < batch_size
            with self._wrapped_task.no_sync() if skip_all_reduce else nullcontext(), use_tf32(self.device, True):
                with autocast(self.device, self.precision):
                    outputs = self._wrapped_task(micro_batch)
                total_loss, losses = self.model.parse_losses(outputs)
                self.scaler.scale(total_loss * weight).backward()
            for name, loss in losses.items():
                if 'loss' in name:
                    totals[name] += loss.detach() * weight
        return totals, batch_size if is_summed else 1

    def _accumulate_within_memory(
        self, batch: Batch, optimizer: torch.optim.Optimizer
    ) -> tuple[dict[str, Tensor], int]:
        while True:
            optimizer.zero_grad()
            try:
                with convert_memory_errors():
                    return (self._replay_gradients if self._graphed_pass else self.accumulate_gradients)(batch)
            except torch.OutOfMemoryError as error:
                if self._graphed_pass:  # its graphs hold memory of their own
                    self._graphed_pass = None
                    continue
                size = min(self.micro_batch_size, len(batch))
                smaller_size = compute_micro_batch_size(len(batch), (size + 1) // 2)
                message = f'{self.device} ran out of memory with machine.micro_batch={size}.'
                if size == 1:
                    raise TrainingError(f'{message} Reduce --img-size, or free memory on the device.') from error
                if not self._splits_batch:
                    raise TrainingError(f'{message} Add --cfg-options machine.micro_batch={smaller_size}.') from error
            self.micro_batch_size = smaller_size
            logger.warning(f'{message} Training continues with micro-batches of {smaller_size} images.')
            gc.collect()  # reference cycles may hold the failed pass's activations

    def __call__(self, batch: Batch, optimizer: torch.optim.Optimizer) -> dict[str, float]:
        """Update the parameters of ``optimizer`` from ``batch``, and return each loss as a mean per image.

        With ``static_shapes``, the losses are those of the last step that was read.

        Raises:
            FloatingPointError: If the loss or the gradient is not finite. Without ``static_shapes``, that is this
                step's, and no parameter has changed.
            TrainingError: If the device runs out of memory and the batch cannot be split further.
        """
        losses, divisor = self._accumulate_within_memory(batch, optimizer)
        self.scaler.unscale_(optimizer)
        grad_norm = nn.utils.clip_grad_norm_(self.parameters, self.max_grad_norm or math.inf)
        if self.scaler.is_enabled():  # the scaler skips a step that overflows
            grad_norm = torch.zeros_like(grad_norm)
        log = self.loss_log
        log.append(losses, divisor, grad_norm)
        if not (self.static_shapes and log.latest and log.step_count % _LOSS_READ_INTERVAL):
            log.read()
        self.scaler.step(optimizer)
        self.scaler.update()
        return dict(log.latest)
