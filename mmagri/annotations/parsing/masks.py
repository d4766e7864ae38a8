"""The bounding boxes of the raster masks that label files embed."""

import io
from collections.abc import Iterator, Sequence

from PIL import Image

from mmagri.annotations.parsing.documents import LabelError
from mmagri.annotations.parsing.shapes import Shape

_CHANNEL_COUNT = 4  # RGBA


def enclose_png_mask(content: bytes, left: float = 0, top: float = 0) -> Shape | None:
    """Return the box of the opaque pixels of a PNG or, without transparency, its nonzero pixels. None if it is empty.

    Args:
        content: The PNG file.
        left: The x coordinate of the mask in the image, in pixels.
        top: The y coordinate of the mask in the image, in pixels.
    """
    try:
        with Image.open(io.BytesIO(content), formats=['PNG']) as image:
            bounds = (image.convert('RGBA') if image.has_transparency_data else image.convert('L')).getbbox()
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise LabelError('has a mask that is not a valid PNG image. Export the labels again.') from error
    if bounds is None:
        return None
    return Shape((left + bounds[0], top + bounds[1], left + bounds[2], top + bounds[3]), is_reduced=True)


def enclose_brush_mask(rle: Sequence[int], width: int, height: int) -> Shape | None:
    """Return the box of the painted pixels of a Label Studio brush, without allocating its mask. None if it is empty.

    Args:
        rle: The bytes of an RGBA image in the ``rle-pack`` encoding.
        width: Image width in pixels.
        height: Image height in pixels.
    """
    xs, ys = list[int](), list[int]()
    for start, stop in _iter_nonzero_runs(bytes(list(rle)), width * height * _CHANNEL_COUNT):
        first_pixel, last_pixel = start // _CHANNEL_COUNT, stop // _CHANNEL_COUNT - 1  # whose alpha is in the run
        if first_pixel <= last_pixel:
            (y1, x1), (y2, x2) = divmod(first_pixel, width), divmod(last_pixel, width)
            xs += (x1, x2 + 1) if y1 == y2 else (0, width)
            ys += y1, y2 + 1
    return Shape((min(xs), min(ys), max(xs), max(ys)), is_reduced=True) if xs else None


def _iter_nonzero_runs(content: bytes, expected_count: int) -> Iterator[tuple[int, int]]:
    """Yield the start and stop index of each run of nonzero values in an ``rle-pack`` bit stream."""
    bits = io.StringIO(f'{int.from_bytes(content):0{8 * len(content)}b}')

    def read_bits(bit_count: int) -> int:
        if len(text := bits.read(bit_count)) < bit_count:
            raise LabelError('has a truncated brush mask. Export the project again.')
        return int(text, 2)

    if (value_count := read_bits(32)) != expected_count:
        raise LabelError(f'has a brush mask of {value_count} values, expected {expected_count}. Draw it again.')
    value_bit_count = read_bits(5) + 1
    length_bit_counts = [read_bits(4) + 1 for _ in range(4)]
    index = 0
    while index < value_count:
        is_repeated = read_bits(1)
        length = read_bits(length_bit_counts[read_bits(2)]) + 1
        for run_length in [length] if is_repeated else [1] * length:
            if read_bits(value_bit_count):
                yield index, index + run_length
            index += run_length
