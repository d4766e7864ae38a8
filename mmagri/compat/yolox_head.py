"""Let ``YOLOXHead`` train on data samples. Unlike MMYOLO's other heads, it takes only ``yolov5_collate``'s table."""

from typing import Any


def install_patch() -> None:
    """Pass a list of instances through unchanged. This imports ``mmyolo.models``, so ``mmagri.models`` calls it."""
    from mmyolo.models.dense_heads import YOLOXHead

    split_table = YOLOXHead.gt_instances_preprocess

    def get_instances(targets: Any, batch_size: int) -> Any:
        return targets if isinstance(targets, list) else split_table(targets, batch_size)

    YOLOXHead.gt_instances_preprocess = staticmethod(get_instances)
