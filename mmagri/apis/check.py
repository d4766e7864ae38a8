"""Dataset validation."""

import os
from collections.abc import Mapping, Sequence
from functools import partial

from mmagri.core.errors import ConfigError
from mmagri.structures.results.datasets import CheckResult


def check(
    data: str | os.PathLike[str],
    *,
    format: str | None = None,
    out: str | os.PathLike[str] | None = None,
    class_map: Mapping[str, str] | None = None,
    classes: Sequence[str] | None = None,
    model: str | os.PathLike[str] | None = None,
    tile: int | str | None = 'auto',
    config: str | os.PathLike[str] | None = None,
) -> CheckResult:
    """Report a dataset's contents and problems, and whether its split leaks. The dataset is only read.

    Args:
        data: A dataset directory, dataset YAML or annotation file.
        format: The label format. Required only where a directory has two formats that disagree.
        out: A new directory for the contact sheets, tables and report; by default one in the cache.
        class_map: Rename classes, as ``OLD=NEW``. Classes with the same new name become one.
        classes: Keep only these classes, named as after the renaming. Other objects become background.
        model: Also rank suspected label errors with this checkpoint, work dir or export.
        tile: ``auto`` for the model's own scale, ``off`` to resize each whole image to the input size, or the number
            of image pixels that correspond to the edge of a training input.
        config: A checkpoint's config, which is trusted and may build any registered module.
    """
    from mmagri.annotations.inspection import inspect_dataset
    from mmagri.structures.classes import ClassSelection

    class_selection = ClassSelection.parse(class_map, classes)
    if model is None:
        if tile not in (None, 'auto') or config:
            raise ConfigError('--tile and --config apply to a model. Pass --model, or omit them.')
        return inspect_dataset(data, format, out, class_selection)
    from mmagri.apis.predict import load_model
    from mmagri.labeling.review import review_labels

    predictor = load_model(model, tile=tile, config=config)
    trained_on = predictor.info.data
    if not class_selection and trained_on and trained_on.source == os.path.abspath(os.path.expanduser(data)):
        class_selection = ClassSelection(trained_on.class_map or {}, strict=False)
    result = inspect_dataset(data, format, out, class_selection, partial(review_labels, predictor))
    return CheckResult(**result, tile_size=predictor.info.tile_size)
