"""Find a drawn figure in clutter by its six parts, each of which may be at any of 300 x 300 positions.

Every part has decoys that look better than the real one, so only the springs between parts can tell them apart.
Give a file name to save a picture of the result.
"""

import sys

import numpy as np
from PIL import Image, ImageDraw

from mrfsolve.images.parts import locate_parts

SIDE = 300
PARTS = ["trunk", "head", "left arm", "right arm", "left leg", "right leg"]
SIZES = np.array([(51, 25), (21, 21), (9, 37), (9, 37), (49, 9), (49, 9)])  # rows and columns
EDGES = [(0, part) for part in range(1, 6)]
OFFSETS = np.array([(-39, 0), (-17, -33), (-17, 33), (52, -10), (52, 10)])
TRUTH = np.array([(140, 170), (102, 173), (120, 137), (127, 204), (192, 157), (193, 182)])


def corners(centre, size):
    (top, left), (bottom, right) = centre - size // 2, centre + size // 2
    return int(left), int(top), int(right), int(bottom)


def drawn_scene(generator):
    canvas = Image.new("L", (SIDE, SIDE))
    pen = ImageDraw.Draw(canvas)
    for centre, size in zip(TRUTH, SIZES, strict=True):
        pen.rectangle(corners(centre, size), fill=170)
    for size in np.repeat(SIZES, 3, axis=0):
        centre = generator.integers(25, SIDE - 25, 2)
        if np.abs(centre - TRUTH).max(axis=1).min() > 45:
            pen.rectangle(corners(centre, size), fill=220)
    return (np.asarray(canvas) + generator.normal(20, 40, (SIDE, SIDE))).clip(0, 255)


def box_means(picture, size):
    """The mean over a box of this size around each pixel."""
    height, width = size
    sums = np.pad(picture, [(length // 2 + 1, length // 2) for length in size]).cumsum(axis=0).cumsum(axis=1)
    return (
        sums[height:, width:] - sums[:-height, width:] - sums[height:, :-width] + sums[:-height, :-width]
    ) / size.prod()


def part_costs(picture):
    """A part is a bright box in a darker surround."""
    return np.array([box_means(picture, size + 4) - 2 * box_means(picture, size) for size in SIZES])


if __name__ == "__main__":
    scene = drawn_scene(np.random.default_rng(0))
    found = locate_parts(part_costs(scene), EDGES, OFFSETS, weights=0.2)
    for name, position, truth in zip(PARTS, found.positions, TRUTH, strict=True):
        print(f"{name}: found at {position}, drawn at {truth}")
    if sys.argv[1:]:
        shown = Image.fromarray(scene.astype(np.uint8)).convert("RGB")
        for position, size in zip(found.positions, SIZES, strict=True):
            ImageDraw.Draw(shown).rectangle(corners(position, size), outline="red")
        shown.save(sys.argv[1])
