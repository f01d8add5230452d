"""Seeded mutations of a file's bytes, for fuzzing."""

import re
import struct
import zlib

_BOUNDARY_INTEGERS = 0, 1, 2, 127, 128, 255, 256, 1000, 32767, 65535, 2**31 - 1, 2**31, 2**32 - 1
_NUMBER_REPLACEMENTS = [
    *b"0 -1 1 2 0.5 1e-320 99999 -99999 4294967296 1e30 1e999 NaN -Infinity".split(),
    b"9" * 40,
    b"9" * 5000,
]
_TOKEN_REPLACEMENTS = [
    *rb'null true [] {} [[]] [null] {"a":[]} "" "." "\u0000" "\ud800" &#0; *a'.split(),
    b"",
    b"\0",
    b"\xff",
    b'"',
    b"\n",
    b"[" * 3000,
    b"[" * 300 + b"]" * 300,
    b"x" * 140_000,
]
_TOKEN_PATTERN = re.compile(rb'"[^"\n]*"|\[[^][]*\]|[-\w.]+')
_NUMBER_PATTERN = re.compile(rb"-?\d+(\.\d+)?")
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_CHUNK_OVERHEAD_BYTES = 12  # the length, type and CRC, of 4 bytes each


def _choose_offset(data, rng):
    """Offsets near the start are more likely, because headers affect decoding the most."""
    limit = rng.choice([32, 200, len(data)])
    return rng.randrange(min(len(data), limit))


def flip_bit(data, rng):
    offset = _choose_offset(data, rng)
    mutated = bytearray(data)
    mutated[offset] ^= 1 << rng.randrange(8)
    return bytes(mutated)


def write_boundary_integer(data, rng):
    offset = _choose_offset(data, rng)
    byte_count = rng.choice([1, 2, 4])
    value = rng.choice(_BOUNDARY_INTEGERS) % 256**byte_count
    encoded_value = value.to_bytes(byte_count, rng.choice(["big", "little"]))
    return data[:offset] + encoded_value + data[offset + byte_count :]


def truncate_data(data, rng):
    return data[: _choose_offset(data, rng)]


def delete_range(data, rng):
    offset = _choose_offset(data, rng)
    return data[:offset] + data[offset + rng.randint(1, 40) :]


def duplicate_range(data, rng):
    target_offset = _choose_offset(data, rng)
    source_offset = _choose_offset(data, rng)
    copied_bytes = data[source_offset : source_offset + rng.randint(1, 200)]
    return data[:target_offset] + copied_bytes + data[target_offset:]


def _replace_match(pattern, data, rng, replacements):
    """Replace one match of `pattern` by one of `replacements`, or by another match."""
    matches = list(pattern.finditer(data))
    if not matches:
        return flip_bit(data, rng)
    match = rng.choice(matches)
    other_matches = [rng.choice(matches)[0] for _ in range(4)]
    replacement = rng.choice([*replacements, *other_matches])
    return data[: match.start()] + replacement + data[match.end() :]


def replace_number(data, rng):
    return _replace_match(_NUMBER_PATTERN, data, rng, _NUMBER_REPLACEMENTS)


def replace_token(data, rng):
    return _replace_match(_TOKEN_PATTERN, data, rng, _TOKEN_REPLACEMENTS)


# Repetition weights the random choice.
_BINARY_MUTATORS = [flip_bit, write_boundary_integer] * 3
_BINARY_MUTATORS += [truncate_data, delete_range, duplicate_range]
_TEXT_MUTATORS = [replace_number, replace_token] * 10 + _BINARY_MUTATORS


def _recompute_png_checksums(png_bytes):
    """Without this, the decoder would stop at the first wrong CRC and never parse the mutation."""
    result = bytearray(png_bytes)
    chunk_offset = len(_PNG_SIGNATURE)
    while chunk_offset + _PNG_CHUNK_OVERHEAD_BYTES <= len(png_bytes):
        type_offset = chunk_offset + 4
        data_length = int.from_bytes(png_bytes[chunk_offset:type_offset])
        crc_offset = type_offset + 4 + data_length
        if crc_offset > len(png_bytes):
            break
        crc = zlib.crc32(png_bytes[type_offset:crc_offset])
        result[crc_offset : crc_offset + 4] = struct.pack(">I", crc)
        chunk_offset = crc_offset + 4
    return bytes(result)


def mutate_file(seed_file, rng):
    """Return `seed_file` after one to three mutations. The result always differs from it."""
    has_text = b"\0" not in seed_file or seed_file.startswith((b"%PDF", b"P5"))
    mutators = _TEXT_MUTATORS if has_text else _BINARY_MUTATORS
    data = seed_file
    while data == seed_file:
        mutation_count = rng.choice([1, 1, 1, 2, 3])
        for mutator in rng.choices(mutators, k=mutation_count):
            data = mutator(data, rng) or b"\0"
        if seed_file.startswith(_PNG_SIGNATURE):
            data = _recompute_png_checksums(data)
    return data
