"""The tissues: their labels, their Virtual Histology colours, and the greys that each may have."""

import numpy as np

from gputex.core.errors import InputError, option
from gputex.core.types import Array, ArrayModule

FIBRO_FATTY, NECROTIC_CORE, DENSE_CALCIUM, MEDIA, FIBROUS = 1, 2, 3, 4, 5
NAMES = {
    FIBRO_FATTY: "fibrous and fibro-fatty",
    NECROTIC_CORE: "necrotic core",
    DENSE_CALCIUM: "dense calcium",
    MEDIA: "media",
    FIBROUS: "fibrous",
}
# By label. VH's dark green is fibrous and its light green fibro-fatty; the chapter merges the two.
_VH_COLOURS = np.array([(0, 0, 0), (187, 255, 0), (255, 0, 0), (255,) * 3, (136,) * 3, (0, 170, 0)], np.uint8)
COLOURS = _VH_COLOURS[[0, FIBROUS, NECROTIC_CORE, DENSE_CALCIUM, MEDIA, FIBROUS]]
SHADOW_COLOUR = (70, 130, 255)

# To luma and halved chroma, since JPEG blurs chroma far more than luma.
_TO_YCC = np.array([(0.299, 0.587, 0.114), (-0.084, -0.166, 0.25), (0.25, -0.209, -0.041)]).T
_BLACK_UP_TO = 24
_STRAY_DISTANCE = 32
_MOST_STRAY_SHARE = 0.35  # heavy JPEG leaves up to a quarter, and an echo behind the map over half

_ALLOWED_GREYS = {FIBRO_FATTY: (0, 150), NECROTIC_CORE: (30, 200), DENSE_CALCIUM: (50, 255)}
_ALLOWED_GREYS[FIBROUS] = _ALLOWED_GREYS[FIBRO_FATTY]
TISSUE_OPACITY, SHADOW_OPACITY = 0.7, 0.3


def tissue_names(tissues: int) -> dict[int, str]:
    """Those of the plaque, by label, when 3 or 4 are told apart."""
    rest = {label: NAMES[label] for label in (NECROTIC_CORE, DENSE_CALCIUM)}
    if tissues == 3:
        return {FIBRO_FATTY: NAMES[FIBRO_FATTY], **rest}
    if tissues == 4:
        return {FIBROUS: NAMES[FIBROUS], FIBRO_FATTY: "fibro-fatty", **rest}
    raise InputError(f"{option('tissues')} must be 3 or 4, not {tissues!r}")


def colours_of(tissues: int) -> np.ndarray:
    return _VH_COLOURS if FIBROUS in tissue_names(tissues) else COLOURS


def as_told_apart(labels: np.ndarray, tissues: int, media: bool) -> np.ndarray:
    fibrous = FIBROUS if FIBROUS in tissue_names(tissues) else FIBRO_FATTY
    return np.array([0, 1, 2, 3, MEDIA if media else 0, fibrous], np.uint8).take(labels)


def corners_of(picture: np.ndarray) -> np.ndarray:
    return picture[[0, 0, -1, -1], [0, -1, 0, -1]]


def nearest_vh_colours(picture: np.ndarray) -> np.ndarray:
    """The label of each pixel of an RGB picture in VH colours on black: four tissues, and the media."""
    if picture.dtype != np.uint8 or picture.shape[-1] != 3:
        raise InputError(f"VH pictures must be 8-bit RGB, not {picture.dtype} of shape {picture.shape}")
    red, green, blue = np.moveaxis(picture, -1, 0)
    lit = np.maximum(np.maximum(red, green), blue) > _BLACK_UP_TO
    distances = np.linalg.norm((picture[lit] @ _TO_YCC)[:, None] - _VH_COLOURS @ _TO_YCC, axis=2)
    if np.count_nonzero(distances.min(axis=1) > _STRAY_DISTANCE) > _MOST_STRAY_SHARE * len(distances):
        raise InputError(
            "it is not in VH's greens, red, white and grey on black; export the tissue map without the "
            "echo behind it, or save labels 0 to 5 as a grey image"
        )
    labels = np.zeros(lit.shape, np.uint8)
    labels[lit] = distances.argmin(axis=1)
    if (corners_of(labels) == DENSE_CALCIUM).all() and (labels != DENSE_CALCIUM).any():
        raise InputError("its background is white, as dense calcium is; export the tissue map on black")
    reds, _, blues = picture[lit & (green < _BLACK_UP_TO)].T.astype(int)
    if np.count_nonzero(blues - reds > 128) > np.count_nonzero(reds - blues > 128):
        raise InputError(
            "it has blue where VH has red, as from OpenCV; pass picture[..., ::-1], which is RGB"
        )
    return labels


def rule_out_by_grey(scores: Array, grey: Array, classes: np.ndarray, xp: ArrayModule) -> Array:
    """The chapter's post-processing: (pixels, classes) scores, with −∞ where the grey forbids the class."""
    low, high = xp.asarray(np.array([_ALLOWED_GREYS[label] for label in classes.tolist()], np.uint8).T)
    allowed = (grey[:, None] >= low) & (grey[:, None] <= high)
    # A model that never saw some tissue may have no allowed class left, and then keeps its own choice.
    return xp.where(allowed | ~allowed.any(axis=1, keepdims=True), scores, -np.inf)


def overlay(
    grey: np.ndarray, labels: np.ndarray, shadow: np.ndarray | None = None, *, tissues: int = 3
) -> np.ndarray:
    """RGB pictures of uint8 frames, with the tissues in VH colours and any shadow tinted blue.

    With 4 `tissues`, label 1 is light green.

    Returns:
        uint8 of the frames' shape, with red, green and blue on a last axis.

    Examples:
        >>> overlay(np.zeros((1, 1), np.uint8), np.array([[2]])).tolist()
        [[[178, 0, 0]]]
    """
    picture = np.repeat(grey[..., None], 3, axis=-1)

    def tint(where: np.ndarray, colours: Array | tuple, opacity: float) -> None:
        picture[where] = np.rint(picture[where] * (1 - opacity) + np.multiply(colours, opacity))

    plaque = labels > 0
    tint(plaque, colours_of(tissues)[labels[plaque]], TISSUE_OPACITY)
    if shadow is not None:
        tint(shadow, SHADOW_COLOUR, SHADOW_OPACITY)
    return picture
