"""Draw training batches as the network receives them."""

from collections.abc import Mapping
from typing import Any

from mmagri.cli.scripts import run_script
from mmagri.core.numbers import parse_positive_int
from mmagri.io.files import stage_output_directory, validate_output_directory


def browse_dataset(
    config: str,
    out: str,
    data: str | None = None,
    batches: int = 2,
    epoch: int = 1,
    img_size: int | None = None,
    tile: str | None = None,
    recipe: str | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> str:
    """Draw training batches as the network receives them: tiled as planned, augmented, and with their boxes.

    Args:
        config: A config file, or the name of a shipped config.
        out: A new directory for the images, one for each batch.
        data: The dataset; by default the config's.
        batches: The number of batches.
        epoch: The epoch whose first batches are drawn, counted from 1.
        img_size: As for ``mmagri train``.
        tile: As for ``mmagri train``.
        recipe: As for ``mmagri train``.
        cfg_options: Other settings by dotted key.
    """
    batch_count, epoch = parse_positive_int(batches, 'batches'), parse_positive_int(epoch, 'epoch')
    output_directory = validate_output_directory(out)
    from mmagri.config.loader import merge_options
    from mmagri.engine.preview import load_batches, preview_plan, save_batch

    arguments = dict(data=data, img_size=img_size, tile_size=int(tile) if tile and tile.isdecimal() else tile)
    plan = preview_plan(config, merge_options(arguments, cfg_options or {}), recipe)
    with stage_output_directory(output_directory) as staging_directory:
        for number, batch in enumerate(load_batches(plan, batch_count, epoch - 1), 1):
            save_batch(staging_directory / f'batch_{number}.png', batch, plan.dataset.classes)
    return f'Batches: {output_directory}'


if __name__ == '__main__':
    run_script(browse_dataset)
