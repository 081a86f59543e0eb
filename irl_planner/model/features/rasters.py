"""Resampling and blurring of rasters."""

import math

import numpy as np
from PIL import Image
from scipy.ndimage import uniform_filter

from irl_planner.core.arrays import Bools, Floats
from irl_planner.core.grid import Grid

# Repeated box filters give a nearly isotropic blur in a time that is independent of the radius.
_BOX_FILTER_PASSES = 3


def resample_raster(raster: Floats | Bools, source: Grid, target: Grid) -> Floats:
    """Return the float32 local means of `raster` on `target`, which has the axes of `source`."""
    ratio = target.resolution / source.resolution
    padding = math.ceil(ratio) + 1  # `target` may extend one cell beyond the raster
    left, bottom = source.to_cells(target.origin[:2]) + padding
    rows, columns = target.shape
    image = Image.fromarray(np.pad(raster, padding, mode="edge").astype(np.float32))
    box = (left, bottom, left + columns * ratio, bottom + rows * ratio)
    return np.asarray(image.resize((columns, rows), Image.Resampling.BILINEAR, box))


def blur_raster(raster: Floats, radius: float) -> Floats:
    """Return `raster` after a near-Gaussian blur with a standard deviation of `radius` [cells]."""
    for _ in range(_BOX_FILTER_PASSES):
        raster = uniform_filter(raster, 2 * round(radius) + 1, mode="nearest")
    return raster


def compute_blur_support(radius: float) -> float:
    """Return the half-width of the kernel of `blur_raster`, in the unit of `radius`."""
    return _BOX_FILTER_PASSES * radius
