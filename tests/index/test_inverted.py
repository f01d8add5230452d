import numpy as np

from shapeseek.index.inverted import InvertedIndex


def test_search_any_batch_size_finds_codes_within_hamming_limit():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 2**64, 6000, np.uint64)
    rows, keypoint_indexes = np.divmod(np.arange(6000), 100)
    flips = np.bitwise_or.reduce(np.uint64(1) << rng.integers(0, 64, (300, 9), np.uint64), axis=1)
    query_codes = codes[::20] ^ flips
    allowed = np.arange(60) % 3 > 0
    differing_bits = query_codes[:, None] ^ codes
    is_match = (
        (np.bitwise_count(differing_bits) <= 13)
        & (np.bitwise_count(differing_bits >> np.uint64(57)) <= 1)
        & allowed[rows]
    )
    expected = {
        (query, rows[position], keypoint_indexes[position])
        for query, position in np.argwhere(is_match)
    }
    assert len(expected) > 100
    for batch_size in (6000, 100):
        index = InvertedIndex()
        for start in range(0, 6000, batch_size):
            index.add(
                *(column[start : start + batch_size] for column in (codes, rows, keypoint_indexes))
            )
        assert set(map(tuple, index.search(query_codes, allowed)[:, :3])) == expected
