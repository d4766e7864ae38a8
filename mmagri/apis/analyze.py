"""Error analysis."""

import os
from collections.abc import Mapping, Sequence

from mmagri.core.arguments import normalize_arguments
from mmagri.core.errors import ConfigError
from mmagri.core.packages import import_optional
from mmagri.structures.results.evaluation import AnalysisResult


@normalize_arguments
def analyze(
    model: str | os.PathLike[str],
    other: str | os.PathLike[str] | None = None,
    *,
    data: str | os.PathLike[str] | None = None,
    split: str | None = None,
    format: str | None = None,
    class_map: Mapping[str, str] | None = None,
    classes: Sequence[str] | None = None,
    score: float | None = None,
    tile: int | str | None = 'auto',
    config: str | os.PathLike[str] | None = None,
    other_config: str | os.PathLike[str] | None = None,
    condition_images: int | None = None,
    out: str | os.PathLike[str] | None = None,
) -> AnalysisResult:
    """Classify a model's errors, draw its heat maps, and evaluate it under simulated corruptions.

    Args:
        model: A checkpoint, a work dir or an export.
        other: A second model to compare with the first.
        data: The dataset; by default the first model's training data.
        split: ``train``, ``val``, ``test`` or ``all``; by default test, else val, else all.
        format: The annotation format, if the directory contains several.
        class_map: Rename the dataset's classes, as ``OLD=NEW``. Classes with the same new name become one.
        classes: Score only these classes, named as after the renaming.
        score: The score threshold for precision, recall, errors and heat maps; by default each model's own for
            each class.
        tile: ``auto`` for the model's own scale, ``off`` to resize each whole image to the input size, or the number
            of image pixels that correspond to the edge of a training input.
        config: The first model's config, which is trusted and may build any registered module.
        other_config: The second model's config.
        condition_images: The maximum number of images to evaluate under fog, noise, blur and low light; 0 skips this.
            Default: 100, or as many as make 50 megapixels for a tiled model.
        out: A new directory for the report; by default under ``work_dirs/``.

    Returns:
        Each model's metrics and errors, the difference between two models, and the path of the report.
    """
    import_optional('matplotlib', 'The report of analyze')
    from mmagri.analysis.error_analysis import analyze_errors
    from mmagri.apis.predict import load_model
    from mmagri.structures.classes import ClassSelection

    if other is None and other_config is not None:
        raise ConfigError('--other-config needs a second model.')
    models = [
        (os.fspath(path), load_model(path, tile=tile, config=model_config))
        for path, model_config in ((model, config), (other, other_config))
        if path is not None
    ]
    return analyze_errors(
        models,
        data=data,
        split=split,
        label_format=format,
        class_selection=ClassSelection.parse(class_map, classes),
        score=score,
        condition_images=condition_images,
        out=out,
    )
