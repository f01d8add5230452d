"""A region as the descriptors read it, with cached intermediate results that they share."""

from functools import cached_property

import cv2
import numpy as np

from shapeseek.core.arrays import Array
from shapeseek.features.contour import height_functions
from shapeseek.features.contour.chain_code import Chains, get_longest_contour, trace_chain_codes
from shapeseek.features.defects.neighborhood import DefectNeighborhood
from shapeseek.features.defects.orientation import rotate_to_principal_axis
from shapeseek.features.line_art.lph import ClassifiedPrimitives, classify_primitives
from shapeseek.features.line_art.primitives import Primitives, detect_primitives
from shapeseek.features.line_art.skeleton import Skeleton, skeletonize
from shapeseek.features.local.scale_space import ScaleSpace
from shapeseek.imaging.box import Box
from shapeseek.imaging.run_length import (
    Runs,
    find_runs,
    get_bounding_box,
    rasterize_runs,
    translate_runs,
)

_MARGIN = 8  # pixels, so that the region's boundary is inside `pixels`
_MAX_RENDERED_SIDE = 768


class RegionContext:
    """A region's foreground, and the gray or RGB `image` under it if its intensities matter.

    `box` is the foreground's bounding box. `runs` and everything derived from them are relative to
    it. `gray_page` is the page that a drawing was binarized from, unless that page is bilevel.
    `color_page` is that page in RGB, if it has color.
    `quarter_rotations` counterclockwise quarter rotations make a sideways drawing upright.
    `is_query` marks a region whose descriptors will not be stored, and `is_partial_figure` one
    figure of a sheet that is also described as a whole.
    """

    def __init__(
        self,
        runs: Runs,
        image: Array | None = None,
        *,
        gray_page: Array | None = None,
        color_page: Array | None = None,
        quarter_rotations: int = 0,
        is_query: bool = False,
        is_partial_figure: bool = False,
    ) -> None:
        self.box = get_bounding_box(runs)
        self.image = image
        self.gray_page = gray_page
        self.color_page = color_page
        self.quarter_rotations = quarter_rotations
        self.is_query = is_query
        self.is_partial_figure = is_partial_figure
        self.runs = translate_runs(runs, -self.box.x, -self.box.y)
        self._classified: dict[int, ClassifiedPrimitives] = {}

    @cached_property
    def mask(self) -> Array:
        return rasterize_runs(self.runs, Box(0, 0, max(self.box.width, 1), max(self.box.height, 1)))

    @cached_property
    def pixels(self) -> Array:
        """The image around the region or, without an image, the foreground in black on white."""
        if self.image is not None:
            image_box = Box(0, 0, self.image.shape[1], self.image.shape[0])
            return np.ascontiguousarray(
                self.image[self.box.expand(_MARGIN).intersect(image_box).window]
            )
        rendered = 255 - self.mask.view(np.uint8) * np.uint8(255)
        if (scale := _MAX_RENDERED_SIDE / max(rendered.shape)) < 1:
            size = [max(round(side * scale), 1) for side in rendered.shape[::-1]]
            rendered = cv2.resize(rendered, size, interpolation=cv2.INTER_AREA)
        return np.pad(rendered, _MARGIN, constant_values=255)

    @cached_property
    def gray(self) -> Array:
        return (
            cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY) if self.pixels.ndim == 3 else self.pixels
        )

    @cached_property
    def contour(self) -> Array:
        return get_longest_contour(self.chains)

    @cached_property
    def chains(self) -> Chains:
        return trace_chain_codes(self.mask)

    @cached_property
    def skeleton(self) -> Skeleton:
        return skeletonize(self.runs)

    @cached_property
    def primitives(self) -> Primitives:
        return detect_primitives(self.skeleton)

    @cached_property
    def scale_space(self) -> ScaleSpace:
        return ScaleSpace(self.runs, 0.5**0.5 if self.is_partial_figure else 1)

    @cached_property
    def neighborhood(self) -> DefectNeighborhood:
        if self.image is None:
            background = np.pad(~self.mask, _MARGIN, constant_values=True)
            rendered = background.view(np.uint8) * np.uint8(255)
            box = Box(_MARGIN, _MARGIN, *self.mask.shape[::-1])
            return DefectNeighborhood(rendered, box, self.mask)
        return DefectNeighborhood(self.image, self.box, self.mask)

    @cached_property
    def outer_contours(self) -> Array:
        return height_functions.extract_contour_variants(self.mask)

    def classify_primitives(self, directions: int) -> ClassifiedPrimitives:
        if directions not in self._classified:
            self._classified[directions] = classify_primitives(self.primitives, directions)
        return self._classified[directions]

    def normalize_orientation(self) -> RegionContext:
        """Return the defect and its image, rotated so that the principal axis is vertical."""
        assert self.image is not None
        mask, image = rotate_to_principal_axis(self.runs, self.mask, self.image, self.box)
        return RegionContext(find_runs(mask), image)
