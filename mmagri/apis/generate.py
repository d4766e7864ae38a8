"""Generated inputs for the field commands."""

import os

from mmagri.structures.results.field import GenerateResult


def generate(
    out: str | os.PathLike[str], *, seed: int = 0, drive_s: float = 10, mosaic_px: int = 4096, flight_passes: int = 0
) -> GenerateResult:
    """Render a drive-over video and an orthomosaic of the generated field, with a rig file and the ground truth.

    Args:
        out: A new output directory.
        seed: The seed of the field, which always differs from those of the generated training images.
        drive_s: The duration of the video in seconds; 0 for no video.
        mosaic_px: The edge length of the orthomosaic in pixels of 2 mm; 0 for no orthomosaic.
        flight_passes: The number of passes of a drone flight with 70% overlap and 2 m of GPS error; 0 for no flight.
    """
    from mmagri.field.samples import write_samples

    return write_samples(out, seed, drive_s, mosaic_px, flight_passes)
