"""The results of ``mmagri study``. Every score is a fraction from 0 to 1."""

from mmagri.structures.results import Result


class BaselineDifference(Result):
    """A row's metric minus the baseline's, paired by seed and by scene.

    Attributes:
        mean: The mean over the seeds.
        low: The lower bound of the 95% confidence interval; None if there is only one scene.
        high: The upper bound; None if there is only one scene.
        seeds: The number of seeds that both rows have finished.
        verdict: ``better``, ``worse``, ``within noise``, ``needs more seeds``, ``too few scenes`` or
            ``too few folds``.
    """

    mean: float
    low: float | None
    high: float | None
    seeds: int
    verdict: str


class ScoreInterval(Result):
    """The ``low`` and ``high`` bounds of a score's 95% confidence interval over the folds."""

    low: float
    high: float


class StudyRow(Result):
    """The scores and costs of one row. Each is None until a run of the row has finished.

    A score is the mean over the seeds, and its ``_sd`` field is their standard deviation, which needs two seeds. A
    cost is the median over the seeds. The keys of a spray score are present only if the study measured it. With
    folds, the mean and the standard deviation are over the folds.

    Attributes:
        name: The row's name.
        config: The name of its config, or the file name of its model or predictions.
        seeds: The number of finished runs.
        status: ``done``, ``not run``, ``failed``, or a count such as ``1 of 3, 1 failed``.
        precision: At IoU 0.5 and each model's score threshold, which maximizes F1 on the validation split.
        recall: At IoU 0.5 and the same threshold.
        mAP50: COCO's mean average precision at IoU 0.5.
        mAP50_95: COCO's mean average precision, averaged over IoU 0.5 to 0.95.
        coverage: The fraction of target plants that are sprayed.
        area_sprayed: The fraction of the image area that is sprayed.
        protected_hit: The fraction of protected plants that are sprayed.
        mAP50_interval: Present only with folds; None until two have finished.
        mAP50_95_interval: The same for ``mAP50_95``.
        external: ``model`` or ``predictions``. Present only if the study does not train the row, which has no costs.
        leaked_images: Present with ``external``: the number of evaluated images that trained it, or None if unknown.
        mAP50_difference: None for the baseline, and for a row that has no finished seed in common with it.
        mAP50_95_difference: The same for ``mAP50_95``.
        params: The parameter count.
        gflops: At the row's input size.
        size_mb: The size of the float32 checkpoint.
        memory_gb: The peak memory in training, as the maximum over the seeds.
        fps: Frames per second from a decoded image to its boxes; None until it is measured.
        seconds: The training time.
        failures: The error message of each failed run, by seed.
    """

    name: str
    config: str
    seeds: int
    status: str
    precision: float | None
    precision_sd: float | None
    recall: float | None
    recall_sd: float | None
    mAP50: float | None
    mAP50_sd: float | None
    mAP50_95: float | None
    mAP50_95_sd: float | None
    coverage: float | None = None
    coverage_sd: float | None = None
    area_sprayed: float | None = None
    area_sprayed_sd: float | None = None
    protected_hit: float | None = None
    protected_hit_sd: float | None = None
    mAP50_interval: ScoreInterval | None = None
    mAP50_95_interval: ScoreInterval | None = None
    external: str | None = None
    leaked_images: int | None = None
    mAP50_difference: BaselineDifference | None
    mAP50_95_difference: BaselineDifference | None
    params: int | None
    gflops: float | None
    size_mb: float | None
    memory_gb: float | None
    fps: float | None
    seconds: float | None
    failures: dict[str, str]


class ClaimOutcome(Result):
    """Whether the runs support a claim of the study file.

    Attributes:
        says: The claim's text.
        row: The row that is claimed to score higher.
        over: The row that it is compared with.
        metric: ``mAP50`` or ``mAP50_95``.
        outcome: ``supported``, ``contradicted``, ``not run``, or ``open:`` followed by the verdict.
    """

    says: str
    row: str
    over: str
    metric: str
    outcome: str


class StudyFold(Result):
    """One fold of a cross-validation.

    Attributes:
        name: Its number, or the name of its only group.
        groups: The groups that it evaluates.
        train_images: The number of images that train the weights.
        val_images: The number of images that select the epoch and the score threshold.
        test_images: The number of evaluated images.
        mAP50: By row name, the mean over the seeds; None until a run has finished.
        mAP50_95: The same for mAP50-95.
    """

    name: str
    groups: list[str]
    train_images: int
    val_images: int
    test_images: int
    mAP50: dict[str, float | None]
    mAP50_95: dict[str, float | None]


class CrossDatasetScore(Result):
    """The scores of one row that is trained on one dataset and evaluated on one dataset.

    Attributes:
        row: The row's name.
        trained_on: The name of the training dataset; None if the study does not train the row.
        evaluated_on: The name of the evaluated dataset.
        seeds: The number of finished runs, over which the means and standard deviations are taken.
        images: The number of evaluated images.
        excluded_images: The number of images left out because another dataset trains on a near-duplicate.
        classes: The evaluated classes, which every training dataset has.
    """

    row: str
    trained_on: str | None
    evaluated_on: str
    seeds: int
    mAP50: float
    mAP50_sd: float | None
    mAP50_95: float
    mAP50_95_sd: float | None
    images: int
    excluded_images: int
    classes: list[str]


class StudyMachine(Result):
    """The machine settings that all rows share. Both keys are absent if no run has been planned.

    Attributes:
        precision: The data type of the forward pass.
        micro_batch: The maximum number of images in one forward pass.
    """

    precision: str | None = None
    micro_batch: int | None = None


class StudySummary(Result):
    """The tables of a study.

    Attributes:
        study: The study's name.
        profile: ``paper`` or ``quick``.
        seeds: The requested number of runs of each row, on each fold.
        baseline: The name of the row that the others are compared with.
        machine: The settings that all rows share.
        data: The last two components of the dataset's path.
        rows: In the order of the study file.
        claims: In the order of the study file.
        caveats: The warnings that must accompany the scores.
        folds: Present only in a cross-validation.
        cross_dataset: Present only with ``cross_data``.
    """

    study: str
    profile: str
    seeds: int
    baseline: str
    machine: StudyMachine
    data: str
    rows: list[StudyRow]
    claims: list[ClaimOutcome]
    caveats: list[str]
    folds: list[StudyFold] | None = None
    cross_dataset: list[CrossDatasetScore] | None = None


class StudyResult(StudySummary):
    """The fields of :class:`StudySummary`, and the paths that the study wrote.

    Attributes:
        out: The directory of ``results.json`` and the report.
        report: The path of ``report.html``; None in a dry run.
        work_dir: The directory of the runs' work dirs.
        estimated_seconds: The estimated duration of the runs that were unfinished when the call started.
    """

    out: str
    report: str | None
    work_dir: str
    estimated_seconds: float
