import numpy as np
import pytest

from shapeseek.core.errors import InvalidInputError
from shapeseek.features import compute_descriptor
from shapeseek.imaging.synthetic import generate_defect
from tests.images import draw_star

MASK = np.ones((4, 5), bool)


@pytest.mark.parametrize(("name", "length"), [("ccm1", 128), ("lph-8dc", 31_878), ("form", 14)])
def test_compute_descriptor_with_any_storage_format_returns_writable_dense_vector(name, length):
    vector = compute_descriptor(name, draw_star((0, 90), 3))
    assert vector.shape == (length,)
    assert vector.dtype == np.float32
    assert vector.flags.writeable


@pytest.mark.parametrize(
    "convert",
    [np.ndarray.tolist, np.asfortranarray, lambda mask: mask * 256, lambda mask: mask * 0.5],
    ids=["list", "column-major", "integer", "float"],
)
def test_compute_descriptor_with_other_mask_types_matches_boolean_mask(convert):
    mask = draw_star((0, 100), 5)
    expected = compute_descriptor("ccm1", mask)
    assert np.array_equal(compute_descriptor("ccm1", convert(mask)), expected)


def test_compute_descriptor_with_strided_image_matches_contiguous_copy():
    image, mask = (np.rot90(array) for array in generate_defect("pit", 0))
    expected = compute_descriptor("relief", mask.copy(), image.copy())
    assert np.array_equal(compute_descriptor("relief", mask, image), expected)


@pytest.mark.parametrize(
    ("arguments", "params", "message"),
    [
        (("ccm3", MASK), {}, "no descriptor 'ccm3'"),
        (("sketch", MASK), {}, "'sketch' is not a vector"),
        (("neural", MASK), {}, "'neural' needs a pretrained model"),
        (("ccm1", MASK), {"displacement": 3}, "displacement"),
        (("ccm2", MASK), {"displacements": [2]}, "displacements"),
        (("cch", "mask.png"), {}, "`mask` has dtype"),
        (("cch", [[1], [1, 1]]), {}, "`mask` cannot be converted"),
        (("cch", np.ones((4, 5, 3))), {}, "`mask` has shape (4, 5, 3)"),
        (("cch", np.ones((0, 5))), {}, "`mask` has shape (0, 5)"),
        (("cch", [[1, np.nan]]), {}, "`mask` contains NaN"),
        (("eh", MASK, np.ones((4, 5))), {}, "`image` has dtype float64"),
        (("eh", MASK, np.ones((5, 4), np.uint8)), {}, "`image` has shape (5, 4)"),
        (("eh", MASK, np.ones((4, 5, 4), np.uint8)), {}, "`image` has shape (4, 5, 4)"),
    ],
)
def test_compute_descriptor_with_invalid_argument_names_it(arguments, params, message):
    with pytest.raises(InvalidInputError) as raised:
        compute_descriptor(*arguments, **params)
    assert message in str(raised.value)
