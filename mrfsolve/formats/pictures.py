"""Pictures as arrays, and the scribbles in them."""

import warnings
from io import BytesIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from mrfsolve.formats.source import Source
from mrfsolve.kernels import Array

STROKE_SHARE = 0.02  # of the marked pixels; a rarer colour is the soft rim of a brush
SAME_COLOUR = 48  # in every channel
MOST_COLOURS = 20
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "PPM", "GIF", "WEBP")


def read_picture(source: Source) -> Array:
    """uint8: (H, W) if it is grey, else (H, W, 3)."""
    pixels = _read_with_alpha(source)[..., :3]
    return pixels[..., 0] if (pixels == pixels[..., :1]).all() else pixels


def read_mask(source: Source) -> Array:
    """(H, W) false where the picture is black or transparent, or nearer to that than to its brightest."""
    pixels = _read_with_alpha(source, is_mask=True)
    brightness = pixels[..., :3].max(axis=-1) * (pixels[..., 3] > 127)
    return brightness > brightness.max() // 2


def read_scribbles(source: Source, picture: Array) -> tuple[Array, Array]:
    """(H, W) labels with -1 where nothing is drawn, and each label's colour, darkest first.

    The strokes are on a transparent or plain ground, or on a copy of the picture.
    """
    drawn = _read_with_alpha(source).astype(np.int32)
    if drawn.shape[:2] != picture.shape[:2]:
        raise source.error(f"it is {_size(drawn)}, but the picture is {_size(picture)}")
    colours = drawn[..., :3]
    is_marked = drawn[..., 3] > 127
    if is_marked.all():
        is_marked = ~_is_near(colours, np.atleast_3d(picture))
        plain = _is_near(colours, _commonest(colours))
        is_marked = ~plain if plain.mean() > 1 - is_marked.mean() else is_marked
    strokes = sorted(_stroke_colours(colours[is_marked]), key=lambda colour: (colour @ [299, 587, 114], *colour))
    if not 1 <= len(strokes) <= MOST_COLOURS:
        raise source.error(f"it must have strokes in 1 to {MOST_COLOURS} plain colours")
    labels = np.full(is_marked.shape, -1)
    for label, colour in enumerate(strokes):
        labels[is_marked & _is_near(colours, colour)] = label
    return labels, np.array(strokes, np.uint8)


def png_bytes(pixels: Array) -> bytes:
    stream = BytesIO()
    Image.fromarray(pixels).save(stream, "PNG")
    return stream.getvalue()


def _read_with_alpha(source: Source, is_mask: bool = False) -> Array:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            opened = Image.open(BytesIO(source.data), formats=_FORMATS)
            image = ImageOps.exif_transpose(opened)
            if not is_mask and (image.mode == "F" or (image.mode, opened.format) == ("I", "TIFF")):
                raise ValueError("its pixels are signed, 32-bit or floating-point; save it with 8 or 16 bits")
            if image.mode.startswith(("I", "F")):
                values = np.nan_to_num(np.asarray(image)).astype(float).clip(0)
                white = (values.max() or 1) if is_mask else 2**16 - 1
                image = Image.fromarray(np.rint(values / white * 255).astype(np.uint8))
            return np.asarray(image.convert("RGBA"))
    except UnidentifiedImageError:
        raise source.error(f"it is not a picture in one of the formats {', '.join(_FORMATS)}") from None
    except (Image.DecompressionBombWarning, Image.DecompressionBombError):
        raise source.error(f"it has more pixels than the limit of {Image.MAX_IMAGE_PIXELS}") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise source.error(f"the picture cannot be read: {error}") from None


def _size(pixels: Array) -> str:
    return f"{pixels.shape[1]}x{pixels.shape[0]}"


def _is_near(colours: Array, other: Array) -> Array:
    return np.abs(colours - other).max(axis=-1) < SAME_COLOUR


def _commonest(colours: Array) -> Array:
    flat = colours.reshape(-1, 3)
    _, first, counts = np.unique(flat @ [1 << 16, 1 << 8, 1], return_index=True, return_counts=True)
    return flat[first[counts.argmax()]]


def _stroke_colours(marked: Array) -> list[Array]:
    strokes, least = list[Array](), STROKE_SHARE * len(marked)
    while len(marked) > least and len(strokes) <= MOST_COLOURS:
        colour = _commonest(marked)
        if (marked == colour).all(axis=1).sum() >= least:
            strokes.append(colour)
        marked = marked[~_is_near(marked, colour)]
    return strokes
