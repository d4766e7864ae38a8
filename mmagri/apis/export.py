"""Model export."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from mmagri.core.errors import ConfigError
from mmagri.structures.results.export import ExportResult


def export(
    model: str | os.PathLike[str],
    format: str,
    out: str | os.PathLike[str],
    *,
    int8: bool = False,
    bf16: bool = False,
    img_size: int | Sequence[int] | None = None,
    tile: int | str | None = None,
    data: str | os.PathLike[str] | None = None,
    class_map: Mapping[str, str] | None = None,
    classes: Sequence[str] | None = None,
    config: str | os.PathLike[str] | None = None,
) -> ExportResult:
    """Export a model, run the export in a subprocess, and keep it only if it reproduces the checkpoint's detections.

    Args:
        model: A checkpoint or work dir.
        format: ``onnx``, ``openvino`` or ``ncnn``.
        out: The output directory. Several exports may share one.
        int8: OpenVINO only: quantize, calibrating on the training images.
        bf16: OpenVINO only: compute in bfloat16 on CPUs that support it, and in float32 on others.
        img_size: The input size in pixels, as one value or as height and width. Default: the size of a typical
            training image at the model's scale.
        tile: ``auto`` for the model's own scale, ``off`` to resize each whole image to the input size, or the number
            of image pixels that correspond to the edge of a training input. Default: ``off`` if ``img_size`` is a
            height and a width, and otherwise ``auto``.
        data: The dataset to calibrate and verify on; by default the model's training dataset.
        class_map: Rename the dataset's classes, as ``OLD=NEW``. Classes with the same new name become one.
        classes: Score only these classes, named as after the renaming.
        config: The checkpoint's config, which is trusted and may build any registered module.
    """
    from mmagri.core.packages import require_training_stack

    if str(model).casefold() == 'vegetation':
        raise ConfigError('The vegetation model has no network to export. It runs in every install as it is.')
    require_training_stack('Exporting')
    from mmagri.deploy.export import export_model
    from mmagri.structures.classes import ClassSelection

    return export_model(
        Path(model),
        format,
        Path(out),
        int8,
        bf16,
        img_size,
        data,
        tile,
        config,
        ClassSelection.parse(class_map, classes),
    )
