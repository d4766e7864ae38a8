"""The default task: supervised detection."""

import torch
from mmdet.models import DetDataPreprocessor
from mmdet.structures import DetDataSample
from mmyolo.models import YOLODetector, YOLOv8Head
from torch import Tensor

from mmagri.datasets.batch import Batch
from mmagri.engine.tasks.base import TASKS, TrainingTask
from mmagri.engine.tasks.unlabeled_classes import mask_unlabeled_classes
from mmagri.models.dense_heads.sprout import SproutHead
from mmagri.models.dense_heads.yolov10 import YOLOv10Head
from mmagri.models.task_modules.positives import accepts_padding


@TASKS.register_module()
class DetectionTask(TrainingTask):
    """Trains the detector with the losses of its own heads."""

    _has_static_shapes = False

    def enable_static_shapes(self) -> bool:
        head, preprocessor = getattr(self.model, 'bbox_head', None), self.model.data_preprocessor
        self._has_static_shapes = (
            type(self.model) is YOLODetector
            and type(preprocessor) is DetDataPreprocessor
            and (preprocessor.batch_augments, preprocessor.pad_size_divisor) == (None, 1)
            and (type(self).forward, type(self).preprocess_batch)
            == (DetectionTask.forward, DetectionTask.preprocess_batch)
            and type(head) in (SproutHead, YOLOv8Head, YOLOv10Head)
            and accepts_padding(head)
        )
        return self._has_static_shapes

    def preprocess_batch(self, batch: Batch) -> tuple[Tensor, list[DetDataSample]]:
        """Return the normalized (B, 3, H, W) ``channels_last`` inputs of the detector, and its data samples."""
        data = self.model.data_preprocessor(dict(inputs=batch.images, data_samples=batch.to_data_samples()), True)
        return data['inputs'].contiguous(memory_format=torch.channels_last), data['data_samples']

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        with mask_unlabeled_classes(self.model, batch.unlabeled):
            if self._has_static_shapes:  # MMYOLO's heads pass the values of this dict to loss_by_feat
                targets = dict(bboxes_labels=batch.pad_to_bucket(), img_metas=None)
                return self.model(self._normalize_images(batch.images), targets, mode='loss')
            return self.model(*self.preprocess_batch(batch), mode='loss')

    def _normalize_images(self, images: Tensor) -> Tensor:
        """Apply the data preprocessor, without its channel index, whose copy to the device blocks the host."""
        preprocessor = self.model.data_preprocessor
        images = images.flip(1) if preprocessor._channel_conversion else images
        images = images.contiguous(memory_format=torch.channels_last).float()
        return (images - preprocessor.mean) / preprocessor.std if preprocessor._enable_normalize else images
