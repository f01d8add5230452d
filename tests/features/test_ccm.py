import numpy as np
import pytest
from hypothesis import assume, given, strategies
from skimage import measure

from shapeseek.features.contour.ccm import Ccm1Params, Ccm2Params, compute_cch, compute_ccm
from shapeseek.features.contour.chain_code import trace_chain_codes
from shapeseek.features.params import NormalizationParams
from tests.images import generate_blobs, parse_ascii_art

RECTANGLE = parse_ascii_art("#### #### ####")


def get_chains(mask):
    codes, starts, _ = trace_chain_codes(mask)
    return sorted(component.tolist() for component in np.split(codes, starts[1:])[:-1])


def compute_matrix(mask, displacement):
    params = Ccm1Params(displacements=[displacement], normalize=False)
    return compute_ccm(trace_chain_codes(mask), params).reshape(8, 8)


def get_nonzero_entries(counts):
    return {(int(i), int(j)): counts[i, j] for i, j in np.argwhere(counts)}


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        (RECTANGLE, [[6, 6, 0, 0, 0, 2, 2, 4, 4, 4]]),
        (np.pad(RECTANGLE, 3), [[6, 6, 0, 0, 0, 2, 2, 4, 4, 4]]),
        (parse_ascii_art("####"), [[0, 0, 0, 4, 4, 4]]),
        (parse_ascii_art("# # #"), [[6, 6, 2, 2]]),
        (parse_ascii_art("##.. ##.. ..## ..##"), [[6, 0, 7, 6, 0, 2, 4, 3, 2, 4]]),
        (parse_ascii_art("... .#. ..."), []),
        (parse_ascii_art("... ..."), []),
        (parse_ascii_art("### #.# ###"), [[6, 6, 0, 0, 2, 2, 4, 4]]),
        (parse_ascii_art("##.# ...#"), [[0, 4], [6, 2]]),
    ],
)
def test_chain_codes_of_small_masks_match_hand_computed_values(mask, expected):
    assert get_chains(mask) == expected


def test_chain_codes_with_component_inside_hole_include_it():
    assert [0, 4] in get_chains(parse_ascii_art("###### #....# #.##.# #....# ######"))


def test_ccm_of_small_masks_matches_hand_computed_values():
    straight_pairs = {(6, 6): 1, (0, 0): 2, (2, 2): 1, (4, 4): 2}
    corner_pairs = [(6, 0), (0, 2), (2, 4), (4, 6)]
    assert get_nonzero_entries(compute_matrix(RECTANGLE, 1)) == straight_pairs | dict.fromkeys(
        corner_pairs, 1
    )
    assert get_nonzero_entries(compute_matrix(RECTANGLE, 5)) == {
        (6, 2): 2,
        (2, 6): 2,
        (0, 4): 3,
        (4, 0): 3,
    }
    assert get_nonzero_entries(compute_matrix(parse_ascii_art("####"), 3)) == {(0, 4): 3, (4, 0): 3}
    touching = compute_matrix(parse_ascii_art("##.. ##.. ..## ..##"), 2)
    pairs = [(6, 7), (0, 6), (7, 0), (6, 2), (0, 4), (2, 3), (4, 2), (3, 4), (2, 6), (4, 0)]
    assert get_nonzero_entries(touching) == dict.fromkeys(pairs, 1)


def test_ccm_with_several_components_sums_their_counts():
    assert get_nonzero_entries(compute_matrix(parse_ascii_art("##.# ...#"), 1)) == {
        (0, 4): 1,
        (4, 0): 1,
        (6, 2): 1,
        (2, 6): 1,
    }


def test_ccm_with_default_params_follows_the_paper():
    chains = trace_chain_codes(RECTANGLE)
    normalized = [compute_matrix(RECTANGLE, displacement).ravel() / 10 for displacement in (10, 20)]
    assert compute_ccm(chains, Ccm1Params()) == pytest.approx(np.concatenate(normalized))
    summed = sum(compute_matrix(RECTANGLE, displacement) for displacement in (1, 2, 3, 4)).ravel()
    assert compute_ccm(chains, Ccm2Params()) == pytest.approx(summed / 40)
    assert compute_ccm(chains, Ccm2Params(normalize=False)) == pytest.approx(summed)
    assert len(compute_ccm(chains, Ccm2Params(combine="concatenate"))) == 256
    assert compute_cch(chains, NormalizationParams()) == pytest.approx(
        [0.3, 0, 0.2, 0, 0.3, 0, 0.2, 0]
    )


def test_ccm_of_single_pixel_is_zero():
    assert not compute_ccm(trace_chain_codes(parse_ascii_art("#")), Ccm1Params()).any()


@given(generate_blobs(), strategies.integers(0, 50))
def test_ccm_at_complementary_displacement_is_transposed(mask, displacement):
    labels = measure.label(mask, connectivity=2)
    component = labels == np.bincount(labels[mask]).argmax()
    link_count = len(trace_chain_codes(component).codes)
    assume(link_count)
    assert (
        compute_matrix(component, displacement)
        == compute_matrix(component, link_count - displacement).T
    ).all()


@given(generate_blobs(), strategies.integers(0, 50))
def test_ccm_after_quarter_rotation_is_shifted_by_two(mask, displacement):
    assert (
        compute_matrix(np.rot90(mask).copy(), displacement)
        == np.roll(compute_matrix(mask, displacement), 2, (0, 1))
    ).all()
