"""The outlines and colors of leaves, stones and straw, in meters on the ground."""

from dataclasses import dataclass

import numpy as np

from mmagri.synthetic.field import Field, FieldObjects
from mmagri.synthetic.hash_rng import HashRng

# Half outlines from base (0) to tip (1), along the real axis. The other half is the mirror image.
_HEART = np.array([0.1, 0.1j, -0.05 + 0.24j, 0.02 + 0.39j, 0.19 + 0.47j, 0.4 + 0.43j, 0.6 + 0.3j, 0.8 + 0.13j, 1])
_LOBED = np.array([0.1, 0.1j, -0.06 + 0.26j, 0.04 + 0.43j, 0.3 + 0.56j, 0.4 + 0.3j, 0.6 + 0.26j, 0.8 + 0.13j, 1])
_ALONG = np.linspace(0, 1, 9)
_BLADE = _ALONG + 1j * np.array([0.5, 0.8, 1, 1, 0.95, 0.8, 0.6, 0.35, 0])
_SPOON = _ALONG + 1j * np.array([0.15, 0.2, 0.45, 0.5, 0.9, 0.75, 1, 0.75, 0])
_OVAL = (1 - np.exp(-1j * np.pi * _ALONG)) / 2
_STICK = _ALONG + 1j * np.ones(9)
# One stroke through the midrib and two pairs of side veins.
_VEINS = np.array([0.12, 0.25 + 0.3j, 0.12, 0.25 - 0.3j, 0.12, 0.36, 0.56 + 0.2j, 0.36, 0.56 - 0.2j, 0.36, 0.85])
_GOLDEN_ANGLE = 2.39996


@dataclass(frozen=True)
class Shapes:
    """N flat shapes, each folded along its middle.

    Attributes:
        outlines_m: (N, 18). The first nine points are one half.
        colors: (N, 2, 3), BGR of the whole and of that half.
        owner: (N,), the index of the object that each belongs to.
        height: (N,). Higher shapes hide lower ones.
        ribs_m: (N, K), a pale stroke through stalk and veins; K may be 0.
    """

    outlines_m: np.ndarray
    colors: np.ndarray
    owner: np.ndarray
    height: np.ndarray
    ribs_m: np.ndarray


def _build_outlines(
    half: np.ndarray, base: np.ndarray, axis: np.ndarray, width: np.ndarray, bend: np.ndarray
) -> np.ndarray:
    """Mirror a half outline, widen and bend it, and lay it from ``base`` to ``base + axis``."""
    whole = np.concatenate([half, half[..., ::-1].conj()], axis=-1)
    shaped = whole.real + 1j * (whole.imag * width[:, None] + bend[:, None] * whole.real**2)
    return base[:, None] + axis[:, None] * shaped


def _shade_halves(field: Field, color: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """Return the colors (N, 2, 3) of the two halves of folded shapes, one of which faces the sun."""
    facing = 0.13 * field.sunshine * np.sin(np.angle(axis / field.shadow_m))
    return color[:, None] * (1 + facing[:, None, None] * np.array([[1], [-1]]))


def _sample_leaf_colors(
    field: Field, plants: FieldObjects, leaves: HashRng, owner: np.ndarray, youth: np.ndarray
) -> np.ndarray:
    """Return leaf colors (N, 3): each plant has its own tint, and young leaves are paler."""
    yellowness = plants.rng.draw_uniform(-1, 1)[owner] + 1.3 * youth**2 + leaves.draw_uniform(-0.4, 0.4)
    brightness = plants.rng.draw_uniform(0.88, 1.1)[owner] * leaves.draw_uniform(0.86, 1.12) * (0.82 + 0.32 * youth)
    return (field.leaf_bgr + yellowness[:, None] * np.array([-6, 5, 11])) * brightness[:, None]


def build_crop_shapes(field: Field, plants: FieldObjects) -> Shapes:
    """Build heart-shaped or lobed leaves on stalks, in a spiral from the oldest to the youngest."""
    count = (plants.radius_m * 85 + plants.rng.draw_uniform(1, 5)).astype(int)
    leaves, owner, rank = plants.rng.spawn_children(count)
    youth, radius, center = rank / count[owner], plants.radius_m[owner], plants.position_m[owner]
    heading = np.exp(
        1j * (plants.rng.draw_uniform(0, 7)[owner] + rank * _GOLDEN_ANGLE + leaves.draw_uniform(-0.35, 0.35))
    )
    base = center + heading * radius * 0.56 * (1 - youth) ** 0.8 * leaves.draw_uniform(0.75, 1.1)
    axis = (
        heading
        * np.exp(1j * leaves.draw_uniform(-0.6, 0.6))
        * radius
        * (0.56 - 0.2 * youth)
        * leaves.draw_uniform(0.85, 1.1)
    )
    half = _HEART + (_LOBED - _HEART) * plants.rng.draw_uniform(-0.2, 1)[owner, None].clip(min=0)
    outlines = _build_outlines(half, base, axis, leaves.draw_uniform(0.8, 1.1), leaves.draw_uniform(-0.1, 0.1))
    colors = _shade_halves(field, _sample_leaf_colors(field, plants, leaves, owner, youth), axis)
    ribs = np.concatenate([center[:, None], base[:, None] + axis[:, None] * _VEINS], axis=1)
    return Shapes(outlines, colors, owner, plants.rng.draw_uniform(2, 3)[owner] + 0.01 * youth, ribs)


# Half outline, leaves per plant, half-width over length, maximum bend, and the range of heights (the crop's is 2 to 3).
_WEEDS = {
    'grass': (_BLADE, (7, 14), 0.038, 0.4, (1.5, 2.7)),
    'rosette': (_SPOON, (7, 13), 0.15, 0.15, (1, 2)),
    'seedling': (_OVAL, (2, 5), 0.55, 0.1, (0.5, 1)),
}


def build_weed_shapes(field: Field, kind: str, plants: FieldObjects) -> Shapes:
    """Build the leaves of one ``kind`` of weed: they spread from one point and have the crop's color."""
    half, counts, width, bend, heights = _WEEDS[kind]
    count = plants.rng.draw_uniform(*counts).astype(int)
    leaves, owner, rank = plants.rng.spawn_children(count)
    youth = rank / count[owner]
    heading = np.exp(
        1j * (plants.rng.draw_uniform(0, 7)[owner] + rank * _GOLDEN_ANGLE + leaves.draw_uniform(-0.4, 0.4))
    )
    axis = heading * plants.radius_m[owner] * (1 - 0.4 * youth) * leaves.draw_uniform(0.75, 1.05)
    base = plants.position_m[owner]
    outlines = _build_outlines(
        half, base, axis, width * leaves.draw_uniform(0.8, 1.25), leaves.draw_uniform(-bend, bend)
    )
    colors = _shade_halves(field, _sample_leaf_colors(field, plants, leaves, owner, youth), axis)
    return Shapes(outlines, colors, owner, plants.rng.draw_uniform(*heights)[owner] + 0.01 * youth, outlines[:, :0])


def build_litter_shapes(field: Field, kind: str, objects: FieldObjects) -> Shapes:
    """Build the shapes of one ``kind`` of litter: ``stone`` or ``straw``."""
    rng, is_stone = objects.rng, kind == 'stone'
    axis = 2 * objects.radius_m * np.exp(1j * rng.draw_uniform(0, 7))
    width = rng.draw_uniform(0.55, 0.95) if is_stone else rng.draw_uniform(0.0004, 0.0014) / abs(axis)
    outlines = _build_outlines(
        _OVAL if is_stone else _STICK, objects.position_m - axis / 2, axis, width, rng.draw_uniform(0, 0.2)
    )
    base_color = np.array([150, 156, 160] if is_stone else [140, 188, 212])
    color = (0.6 * base_color + 0.4 * np.array(field.soil_bgr)) * rng.draw_uniform(0.75, 1.15)[:, None]
    return Shapes(
        outlines, _shade_halves(field, color, axis), np.arange(len(rng)), rng.draw_uniform(0, 0.5), outlines[:, :0]
    )
