"""Model-assisted labeling."""

import os
from collections.abc import Sequence

from mmagri.structures.results.datasets import PrelabelResult


def prelabel(
    model: str | os.PathLike[str],
    images: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    to: str,
    out: str | os.PathLike[str],
    *,
    select: int | None = None,
    score: float | None = None,
    tile: int | str | None = 'auto',
    config: str | os.PathLike[str] | None = None,
    link: bool = False,
) -> PrelabelResult:
    """Write images with a model's boxes, marked as model-labelled, for correction in a labeling tool.

    Args:
        model: A checkpoint, a work dir or an export.
        images: Image files or directories.
        to: The labeling tool or label format.
        out: A new directory for the images and their labels.
        select: Write only this many images: those most worth labeling, and none that the model already knows.
        score: The minimum score of all classes. Default: the model's threshold for each class.
        tile: ``auto`` for the model's own scale, ``off`` to resize each whole image to the input size, or the number
            of image pixels that correspond to the edge of a training input.
        config: A checkpoint's config, which is trusted and may build any registered module.
        link: Create symbolic links to the images instead of copies.
    """
    from mmagri.apis.predict import load_model
    from mmagri.labeling.prelabeling import prelabel_images

    paths = [images] if isinstance(images, str | os.PathLike) else list(images)
    return prelabel_images(lambda: load_model(model, tile=tile, config=config), paths, to, out, select, score, link)
