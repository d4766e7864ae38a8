"""The padded training batch and its collate function."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from mmdet.structures import DetDataSample
from mmengine.registry import FUNCTIONS
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmagri.datasets.dataset import Sample

_MIN_BUCKET_SIZE = 8


@dataclass(frozen=True, eq=False)
class Batch:
    """B images of equal size, with their boxes padded to a common count M.

    Attributes:
        images: (B, 3, H, W) in BGR order, from 0 to 255. The loader yields uint8.
        boxes: (B, M, 4) float32 x1, y1, x2, y2, in pixels of ``images``.
        labels: (B, M) int64 class indices.
        valid: (B, M) bool; False for padding. A batch transform removes a box by clearing its element.
        unlabeled: (B, C) bool; True for a class that the image's source never labeled. None if there is no such class.
    """

    images: Tensor
    boxes: Tensor
    labels: Tensor
    valid: Tensor
    unlabeled: Tensor | None = None

    def __post_init__(self) -> None:
        slot_shape = (len(self), self.valid.shape[-1])
        if (self.boxes.shape, self.labels.shape, self.valid.shape) != ((*slot_shape, 4), slot_shape, slot_shape):
            shapes = ', '.join(f'{name} {tuple(tensor.shape)}' for name, tensor in self.tensors.items())
            raise ValueError(f'Expected images (B, 3, H, W), boxes (B, M, 4), labels and valid (B, M); got {shapes}.')

    @classmethod
    def from_ragged(cls, images: Tensor, boxes: list[Tensor], labels: list[Tensor]) -> Self:
        """Pad each image's (N, 4) ``boxes`` and (N,) ``labels`` with zeros to the largest N."""
        valid = [torch.ones_like(image_labels, dtype=torch.bool) for image_labels in labels]
        return cls(images, *(pad_sequence(tensors, batch_first=True) for tensors in (boxes, labels, valid)))

    @property
    def tensors(self) -> dict[str, Tensor]:
        """The attributes that are not None, in the order of the constructor's arguments."""
        return {name: tensor for name, tensor in vars(self).items() if tensor is not None}

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: slice) -> Self:
        """Return a view of the images in ``index``."""
        return type(self)(*(tensor[index] for tensor in self.tensors.values()))

    def to(self, device: torch.device) -> Self:
        """Return the batch on ``device``. A copy from pinned memory to a CUDA device does not block the host."""
        return type(self)(*(tensor.to(device, non_blocking=device.type == 'cuda') for tensor in self.tensors.values()))

    def pin_memory(self) -> Self:
        """Return a copy in pinned memory. A ``DataLoader`` with ``pin_memory=True`` calls this."""
        return type(self)(*(tensor.pin_memory() for tensor in self.tensors.values()))

    def pad_to_bucket(self) -> Self:
        """Return the batch with M padded to a power of two of at least 8, so that a run has few distinct shapes."""
        slot_count = self.valid.shape[1]
        padding = 0, max(_MIN_BUCKET_SIZE, 1 << (slot_count - 1).bit_length()) - slot_count
        boxes = F.pad(self.boxes, (0, 0, *padding))
        return replace(self, boxes=boxes, labels=F.pad(self.labels, padding), valid=F.pad(self.valid, padding))

    def to_data_samples(self) -> list[DetDataSample]:
        """Return the valid boxes of each image as OpenMMLab's heads take them.

        This synchronizes with the host once, to read the box counts. MMYOLO's flat ``bboxes_labels`` format is not
        used, because its heads unpack that with several synchronizations per image.
        """
        box_counts = self.valid.sum(dim=1).tolist()
        indices = self.valid.flatten().nonzero_static(size=sum(box_counts))[:, 0]
        boxes, labels = (tensor.flatten(0, 1)[indices].split(box_counts) for tensor in (self.boxes, self.labels))
        metainfo = dict(img_shape=tuple(self.images.shape[2:]))
        return [
            DetDataSample(metainfo=metainfo, gt_instances=InstanceData(bboxes=image_boxes, labels=image_labels))
            for image_boxes, image_labels in zip(boxes, labels, strict=True)
        ]


@FUNCTIONS.register_module()
def collate_batch(samples: Sequence[Sample]) -> Batch:
    """Collate the ``img`` and ``instances`` of ``samples``, whose images must have equal sizes."""
    shapes = {sample['img'].shape for sample in samples}
    if len(shapes) != 1:
        raise ValueError(f'The images of a batch must have one shape, got {sorted(shapes)}.')
    images = np.empty((len(samples), 3, *shapes.pop()[:2]), samples[0]['img'].dtype)
    for sample, planes in zip(samples, images, strict=True):
        cv2.split(sample['img'], list(planes))  # several times faster than a transposed copy in NumPy or PyTorch
    batch = Batch.from_ragged(
        torch.from_numpy(images),
        [torch.from_numpy(sample['instances'].boxes_xyxy).float() for sample in samples],
        [torch.from_numpy(sample['instances'].labels) for sample in samples],
    )
    unlabeled = np.array([sample.get('unlabeled', False) for sample in samples])
    return replace(batch, unlabeled=torch.from_numpy(unlabeled)) if unlabeled.any() else batch
