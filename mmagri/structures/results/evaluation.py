"""The results of ``mmagri test`` and ``mmagri analyze``. Every score is a fraction from 0 to 1."""

from typing import Literal

from mmagri.structures.results import Result

type ThresholdSource = Literal['model', 'argument', 'val', 'default', 'evaluated']


class ClassMetrics(Result):
    """The metrics of one class. Each is None if the class has no ground-truth box.

    Attributes:
        labels: The number of ground-truth boxes, without ignored ones.
        precision: At IoU 0.5 and the class's score threshold.
        recall: At IoU 0.5 and the class's score threshold.
        mAP50: COCO's average precision at IoU 0.5.
        mAP50_95: COCO's average precision, averaged over IoU 0.5 to 0.95.
    """

    labels: int
    precision: float | None
    recall: float | None
    mAP50: float | None
    mAP50_95: float | None


class DetectionMetrics(Result):
    """Metrics averaged over the classes that have ground-truth boxes.

    Attributes:
        precision: At IoU 0.5 and each class's score threshold.
        recall: At IoU 0.5 and each class's score threshold.
        mAP50: COCO's mean average precision at IoU 0.5.
        mAP50_95: COCO's mean average precision, averaged over IoU 0.5 to 0.95.
        mAP50_95_small: ``mAP50_95`` of the boxes of up to 32 x 32 image pixels in area; None if there are none.
        mAP50_95_medium: Likewise, from 32 x 32 to 96 x 96 pixels.
        mAP50_95_large: Likewise, from 96 x 96 pixels.
        score_threshold: The minimum score of the detections that ``precision`` and ``recall`` count.
        class_thresholds: The threshold of each class, which replaces ``score_threshold``; absent if there is only one.
        images: The number of evaluated images.
        labels: The number of ground-truth boxes, without ignored ones.
        per_class: The metrics of every class of the dataset, by name.
    """

    precision: float
    recall: float
    mAP50: float
    mAP50_95: float
    mAP50_95_small: float | None
    mAP50_95_medium: float | None
    mAP50_95_large: float | None
    score_threshold: float
    class_thresholds: dict[str, float] | None = None
    images: int
    labels: int
    per_class: dict[str, ClassMetrics]


class EvaluationResult(DetectionMetrics):
    """The fields of :class:`DetectionMetrics`, and the data that they were measured on.

    Attributes:
        data: The dataset's source.
        split: ``train``, ``val``, ``test`` or ``all``.
        generated: Whether the data is synthetic, so that the metrics do not measure accuracy on real crops.
        leaked_images: The number of evaluated images that trained the model or have a near-duplicate in ``train``.
        problems: The number of annotation problems, which ``mmagri check`` lists.
        threshold_source: The origin of ``score_threshold``: the ``model``, from its validation split; the ``score``
            ``argument``; or, for a predictions file, the maximum F1 on the ``val`` split or on the ``evaluated``
            images, or the ``default`` of 0.25.
        tile_size: The model's tile size in image pixels; None for whole images, or for a predictions file.
        diagnosis: The symptom and likely causes of a collapsed model; absent otherwise.
    """

    data: str
    split: str
    generated: bool
    leaked_images: int
    problems: int
    threshold_source: ThresholdSource
    tile_size: int | None
    diagnosis: str | None = None


class MeanAveragePrecision(Result):
    """COCO's mAP under one corruption and severity.

    Attributes:
        mAP50: At IoU 0.5.
        mAP50_95: Averaged over IoU 0.5 to 0.95.
    """

    mAP50: float
    mAP50_95: float


class ModelAnalysis(DetectionMetrics):
    """The fields of :class:`DetectionMetrics` for one model, and its errors.

    Attributes:
        name: The model's name in the report.
        model: The model's path.
        tile_size: Its tile size in image pixels; None for whole images.
        error_threshold: ``score_threshold``. Errors are counted at the thresholds of precision and recall.
        errors: The number of errors of each type: ``missed``, ``split``, ``merged``, ``incomplete``, ``wrong_class``
            and ``false_alarm``.
        errors_by_image: The nonzero error counts by image name and type, in descending order of their total.
        conditions: The mAP by corruption and severity; absent if ``condition_images`` is 0.
    """

    name: str
    model: str
    tile_size: int | None
    error_threshold: float
    errors: dict[str, int]
    errors_by_image: dict[str, dict[str, int]]
    conditions: dict[str, dict[str, MeanAveragePrecision]] | None = None


class MetricDifference(Result):
    """The second model's metric minus the first model's.

    Attributes:
        mean: The difference.
        low: The lower bound of its 95% confidence interval over scenes; None if there is only one scene.
        high: The upper bound; None if there is only one scene.
        seeds: Always 1: the interval does not cover the variation over training seeds.
    """

    mean: float
    low: float | None
    high: float | None
    seeds: int


class AnalysisResult(Result):
    """The error analysis of one or two models.

    Attributes:
        data: The dataset's source.
        split: ``train``, ``val``, ``test`` or ``all``.
        images: The number of evaluated images.
        leaked_images: How many of them trained either model, or have a near-duplicate in ``train``.
        tile_size: That of the first model.
        caveats: Warnings about the validity of the metrics.
        models: The analysis of each model, in the order of the arguments.
        difference: For ``mAP50`` and ``mAP50_95``; absent with one model.
        condition_images: The number of images evaluated under corruptions; absent if that is 0.
        report: The path of ``report.html``.
    """

    data: str
    split: str
    images: int
    leaked_images: int
    tile_size: int | None
    caveats: list[str]
    models: list[ModelAnalysis]
    difference: dict[str, MetricDifference] | None = None
    condition_images: int | None = None
    report: str
