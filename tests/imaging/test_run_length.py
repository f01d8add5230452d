import numpy as np
from hypothesis import given

from shapeseek.imaging.box import Box
from shapeseek.imaging.run_length import (
    clip_runs,
    compute_area,
    find_runs,
    get_bounding_box,
    rasterize_runs,
)
from tests.images import generate_blobs


@given(generate_blobs())
def test_rasterize_runs_random_mask_round_trips(mask):
    page = Box(0, 0, *mask.shape[::-1])
    assert (rasterize_runs(find_runs(mask), page) == mask).all()
    assert (rasterize_runs(find_runs(mask, zeros=True), page) == ~mask).all()
    assert compute_area(find_runs(mask)) == mask.sum()


@given(generate_blobs())
def test_get_bounding_box_random_mask_matches_numpy(mask):
    rows, columns = np.nonzero(mask)
    runs = find_runs(mask)
    assert get_bounding_box(runs) == (
        columns.min(),
        rows.min(),
        np.ptp(columns) + 1,
        np.ptp(rows) + 1,
    )


@given(generate_blobs())
def test_clip_runs_random_mask_matches_crop(mask):
    runs = find_runs(mask)
    box = Box(3, 2, 70, 20).intersect(Box(0, 0, *mask.shape[::-1]))
    assert (rasterize_runs(clip_runs(runs, box), box) == mask[box.window]).all()
