"""The calibration board: a ChArUco pattern, whose markers identify the corners of even a partly visible board.

Board coordinates are in squares from the pattern's center, with x to the right and y toward the measuring mark.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmagri.core.errors import ConfigError
from mmagri.io.files import write_atomically
from mmagri.io.text import draw_text, measure_text

COLUMN_COUNT, ROW_COUNT = 7, 5
CORNER_COUNT = (COLUMN_COUNT - 1) * (ROW_COUNT - 1)
MARK_XY = (0, ROW_COUNT / 2)

# The page's width and height and the edge of a square, in millimeters.
_PAPER_SIZES = {
    'a4': (297, 210, 32),
    'a3': (420, 297, 46),
    'a2': (594, 420, 64),
    'a1': (841, 594, 92),
    'a0': (1189, 841, 130),
    'letter': (279.4, 215.9, 32),
    'tabloid': (431.8, 279.4, 43),
}
_PRINTED_SQUARE_PX = 320
_MIN_CORNER_COUNT = 6
# The scale, and the radius of an unsharp mask in pixels, of each attempt. Small or blurred markers need the later ones.
_SEARCH_ATTEMPTS = ((1, 0), (2, 0), (2, 2), (0.5, 2), (0.25, 2))
_MAX_SEARCH_EDGE_PX = 4200


@dataclass(frozen=True, eq=False)
class BoardView:
    """The N inner corners of the board that one image shows.

    Attributes:
        name: The image, for messages.
        board_xy: (N, 2), in board coordinates.
        pixels_xy: (N, 2), measured from the top-left corner of the image, as boxes are.
    """

    name: str
    board_xy: np.ndarray
    pixels_xy: np.ndarray


def _create_board() -> cv2.aruco.CharucoBoard:
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    return cv2.aruco.CharucoBoard((COLUMN_COUNT, ROW_COUNT), 1, 0.75, dictionary)


def write_board_pdf(path: Path, paper: str) -> tuple[int, int]:
    """Write the board as a one-page PDF at its true scale, and return the pattern's width and height in millimeters.

    Args:
        path: A new ``.pdf`` file.
        paper: The name of a paper size.
    """
    if paper.lower() not in _PAPER_SIZES:
        raise ConfigError(f'--paper must be one of {", ".join(_PAPER_SIZES)}, got {paper!r}.')
    if path.suffix.lower() != '.pdf' or path.exists():
        raise ConfigError(f'--board must be the path of a new .pdf file, got {path}.')
    *page_mm, square_mm = _PAPER_SIZES[paper.lower()]
    pixels_per_mm, size_mm = _PRINTED_SQUARE_PX / square_mm, (COLUMN_COUNT * square_mm, ROW_COUNT * square_mm)
    page = np.full((round(page_mm[1] * pixels_per_mm), round(page_mm[0] * pixels_per_mm), 3), 255, np.uint8)
    width, height = COLUMN_COUNT * _PRINTED_SQUARE_PX, ROW_COUNT * _PRINTED_SQUARE_PX
    center, top = page.shape[1] // 2, (page.shape[0] - height) // 2
    left, bottom = center - width // 2, top + height
    page[top:bottom, left : left + width] = _create_board().generateImage((width, height))[..., None]
    for tip_y in top - 150, bottom + 30:  # two arrows on the center line, to align with a string
        cv2.arrowedLine(page, (center, tip_y + 120), (center, tip_y), (0, 0, 0), 8, tipLength=0.4)
    captions = (
        (top - 130, 'Print at 100%. Glue to a flat sheet.', 'Direction of travel'),
        (bottom + 80, 'Measure to the pattern edge at this arrow', f'Pattern: {size_mm[0]} x {size_mm[1]} mm at 100%'),
    )
    for text_top, left_text, right_text in captions:
        draw_text(page, left_text, (center - 70 - measure_text(left_text, 48)[0], text_top), 48)
        draw_text(page, right_text, (center + 70, text_top), 48)
    with write_atomically(path) as staging_path:
        Image.fromarray(page[..., 0] > 127).save(staging_path, resolution=25.4 * pixels_per_mm, title='mmagri board')
    return size_mm


def detect_board(image: np.ndarray, name: str) -> BoardView | None:
    """Return the corners in an (H, W, 3) uint8 BGR ``image``, or None if they are too few to locate the board."""
    board, gray = _create_board(), cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    detector, view = cv2.aruco.CharucoDetector(board), None
    base_scale = min(1, _MAX_SEARCH_EDGE_PX / max(gray.shape))
    for scale, sharpening_px in np.multiply(_SEARCH_ATTEMPTS, (base_scale, 1)).tolist():
        if scale * max(gray.shape) > _MAX_SEARCH_EDGE_PX + 1 or scale * min(gray.shape) < 32:
            continue
        interpolation = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
        scaled = cv2.resize(gray, None, None, scale, scale, interpolation)
        if sharpening_px:
            scaled = cv2.addWeighted(scaled, 4, cv2.GaussianBlur(scaled, (0, 0), sharpening_px * max(scale, 1)), -3, 0)
        corners, corner_ids, *_ = detector.detectBoard(scaled)
        if corner_ids is None or len(corner_ids) < (len(view.board_xy) + 1 if view else _MIN_CORNER_COUNT):
            continue
        board_xy = np.asarray(board.getChessboardCorners(), float)[corner_ids.ravel().astype(int), :2]
        board_xy -= (COLUMN_COUNT / 2, ROW_COUNT / 2)
        if np.linalg.eigvalsh(np.cov(board_xy.T))[0] > 0.1:  # not collinear
            pixels_xy = (corners.reshape(-1, 2) + 0.5) / scale
            view = BoardView(name, board_xy, _refine_corners(gray, board_xy, pixels_xy))
        if len(board_xy) == CORNER_COUNT:
            break
    return view


def _refine_corners(gray: np.ndarray, board_xy: np.ndarray, pixels_xy: np.ndarray) -> np.ndarray:
    """Move each corner to the point about which its neighborhood is symmetric.

    That point does not shift with blur, exposure or perspective. The markers are not symmetric, so they are avoided by
    sampling along the four edges that meet in the corner.
    """
    homography = cv2.findHomography(board_xy, pixels_xy)[0]
    if homography is None:
        return pixels_xy
    along, across = np.meshgrid(np.linspace(0.03, 0.45, 12), np.linspace(-0.07, 0.07, 7))
    offsets = np.concatenate([np.stack(pair, axis=-1).reshape(-1, 2) for pair in ((along, across), (across, along))])
    ahead, behind = (
        cv2.perspectiveTransform(board_xy[:, None] + sign * offsets, homography) for sign in (1, -1)
    )  # (N, samples, 2)
    centers = cv2.perspectiveTransform(board_xy[:, None], homography)
    left, top = np.maximum(pixels_xy.min(axis=0) - abs(ahead - centers).max() - 4, 0).astype(int)
    right, bottom = (pixels_xy.max(axis=0) + abs(ahead - centers).max() + 5).astype(int)
    patch = cv2.GaussianBlur(gray[top:bottom, left:right].astype(np.float32), (0, 0), 0.8)
    layers = np.dstack([patch, *np.gradient(patch)[::-1]])  # intensity, and its x and y derivatives
    refined_xy = pixels_xy.astype(float)
    for _ in range(8):
        origins = refined_xy[:, None] - centers - (left + 0.5, top + 0.5)
        first, second = (
            cv2.remap(layers, (origins + points).astype(np.float32), None, cv2.INTER_LINEAR, None, 0, (np.nan,) * 3)
            for points in (ahead, behind)
        )
        differences = np.nan_to_num(first - second).astype(float)  # (N, samples, 3); zero outside the image
        refined_xy -= (np.linalg.pinv(differences[..., 1:]) @ differences[..., :1])[..., 0].clip(-1, 1)
    return refined_xy
