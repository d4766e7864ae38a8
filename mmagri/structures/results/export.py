"""The result of ``export``."""

from mmagri.structures.results import Result


class ModelMeasurement(Result):
    """The accuracy and latency of a checkpoint or an export.

    Attributes:
        mAP50: Absent if the verification images have no labels for this model.
        mAP50_95: Likewise.
        latency_ms: The median time from a decoded image to its detections.
    """

    mAP50: float | None = None
    mAP50_95: float | None = None
    latency_ms: float


class BoxAgreement(Result):
    """How closely an export reproduces its checkpoint's highest-scoring boxes.

    Attributes:
        images: The number of compared images.
        boxes: The number of compared boxes.
        agreement: The fraction of them within tolerance.
        max_box_error_px: The largest edge displacement, in input pixels.
        max_score_error: The largest absolute score difference.
    """

    images: int
    boxes: int
    agreement: float
    max_box_error_px: float
    max_score_error: float


class ParityReport(BoxAgreement):
    """The comparison of an export with its checkpoint.

    Attributes:
        data: The dataset that was scored; None if unlabeled synthetic images were used.
        split: Its split; None likewise.
        generated: Whether the images are synthetic.
        leaked_images: The number of scored images that trained the model, or have a near-duplicate in ``train``.
        before: The checkpoint's measurement.
        after: The export's measurement.
    """

    data: str | None
    split: str | None
    generated: bool
    leaked_images: int
    before: ModelMeasurement
    after: ModelMeasurement


class ExportResult(Result):
    """A verified export.

    Attributes:
        path: Its file or directory.
        format: ``onnx``, ``openvino`` or ``ncnn``.
        int8: Whether it is quantized.
        bf16: Whether it computes in bfloat16 on a CPU that supports it.
        score_threshold: The model's threshold for all classes together.
        class_thresholds: The default threshold of each class; absent if the model has only one.
        classes: The class names, in output order.
        tile_size: The tile size in image pixels; None if each whole image is resized to the input.
        input_size: The input's height and width in pixels.
        parity: The comparison with the checkpoint.
    """

    path: str
    format: str
    int8: bool
    bf16: bool
    score_threshold: float
    class_thresholds: dict[str, float] | None = None
    classes: list[str]
    tile_size: int | None
    input_size: list[int]
    parity: ParityReport
