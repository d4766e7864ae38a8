"""The results of ``check``, ``split``, ``convert``, ``merge`` and ``prelabel``."""

from mmagri.structures.results import Result


class SplitCounts(Result):
    """The size of one split.

    Attributes:
        images: Number of images.
        boxes: Number of boxes, including ignored boxes.
        per_class: Number of boxes by class name.
    """

    images: int
    boxes: int
    per_class: dict[str, int]


class BoxSizePercentiles(Result):
    """The distribution of box sizes. The size of a box is the square root of its area, in pixels.

    Attributes:
        min: Minimum size.
        p5: 5th percentile.
        median: 50th percentile.
        p95: 95th percentile.
        max: Maximum size.
    """

    min: float
    p5: float
    median: float
    p95: float
    max: float


class DensestImage(Result):
    """The image with the most boxes.

    Attributes:
        file: Image name within the dataset.
        boxes: Number of boxes.
    """

    file: str
    boxes: int


class DatasetProblem(Result):
    """A validation error or warning.

    Attributes:
        kind: Category, such as ``bad_label`` or ``near_copy``.
        file: File name within the dataset, a split name, or ``.`` for the whole dataset.
        message: Description, with the line or record where there is one.
        fatal: Whether the problem prevents training and scoring.
    """

    kind: str
    file: str
    message: str
    fatal: bool


class DatasetSummary(Result):
    """The contents of a dataset. ``split``, ``convert`` and ``merge`` return the summary of their output.

    Attributes:
        data: Absolute path of the dataset, or the name of a synthetic dataset.
        format: Label format.
        generated: Whether the images are synthetic.
        images: Number of images.
        boxes: Number of boxes, including ignored boxes.
        per_class: Number of boxes by class name.
        splits: Counts by split name. Empty if the dataset has no split.
        background_images: Number of images without boxes.
        ignored_boxes: Number of crowd and ``difficult`` boxes.
        box_size_px: Distribution of box sizes. None if there are no boxes.
        densest_image: The image with the most boxes. None if there are no boxes.
        tiny_boxes: Number of boxes smaller than 8 px at an input size of 640. None if there are no boxes.
        unlabeled_classes: For each class that some images do not label, their number. Absent if there is none.
        problems: Errors and warnings about the source dataset.
    """

    data: str
    format: str
    generated: bool
    images: int
    boxes: int
    per_class: dict[str, int]
    splits: dict[str, SplitCounts]
    background_images: int
    ignored_boxes: int
    box_size_px: BoxSizePercentiles | None
    densest_image: DensestImage | None
    tiny_boxes: int | None
    unlabeled_classes: dict[str, int] | None = None
    problems: list[DatasetProblem]


class TrainingPlan(Result):
    """How ``sprout_quick`` would train on a dataset.

    Attributes:
        img_size: Edge length of the network input, in pixels.
        tile_size: Edge length of a training window in image pixels. None for whole images.
        scale: Network pixels per image pixel. None for whole images.
        steps: Number of optimizer steps, before rounding to whole epochs.
        reason: The plan and the object sizes that lead to it, as text.
    """

    img_size: int
    tile_size: int | None
    scale: float | None
    steps: int
    reason: str


class SuspectedError(Result):
    """A box that a model suggests is wrong or missing.

    Attributes:
        file: Image name within the dataset.
        kind: ``missing``, ``wrong_class``, ``loose`` or ``spurious``.
        score: The estimated probability of an error, from 0 to 1.
        class_: The class of the label or, if that is missing, the model's class.
        box_xyxy: The box of the label or, if that is missing, the model's box, in pixels.
        suggested_class: The model's class, if ``kind`` is ``wrong_class``.
        suggested_box_xyxy: The model's box, if ``kind`` is ``loose``.
    """

    file: str
    kind: str
    score: float
    class_: str
    box_xyxy: list[float]
    suggested_class: str | None = None
    suggested_box_xyxy: list[float] | None = None


class CheckResult(DatasetSummary):
    """The result of ``check``: a :class:`DatasetSummary` with the outcome of validation.

    Attributes:
        ok: Whether no problem is fatal.
        leaked_images: Number of held-out images that have a near-duplicate in ``train``.
        near_copies: Name pairs of a held-out image and its near-duplicate in another split.
        files: Paths of the contact sheets, tables and reports that were written.
        plan: How ``sprout_quick`` would train. Absent if there are no training boxes.
        suspected_errors: With a model: every box and every plausible missing box, most likely error first.
        tile_size: With a tiled model: its tile size in image pixels.
    """

    ok: bool
    leaked_images: int
    near_copies: list[list[str]]
    files: list[str]
    plan: TrainingPlan | None = None
    suspected_errors: list[SuspectedError] | None = None
    tile_size: int | None = None


class PrelabelResult(Result):
    """The result of ``prelabel``.

    Attributes:
        out: Absolute path of the output directory.
        format: Label format.
        model: The model's name.
        images: Number of images written.
        boxes: Number of model-labelled boxes.
        per_class: Number of boxes by class name.
        files: The path of each image that was written, in its source. With ``select``, the most valuable is first.
        candidates: Number of images found.
        failures: A message for each input that could not be read.
        tile_size: The model's tile size in image pixels. None if it takes whole images.
    """

    out: str
    format: str
    model: str
    images: int
    boxes: int
    per_class: dict[str, int]
    files: list[str]
    candidates: int
    failures: list[str]
    tile_size: int | None
