"""Write docs/reference/ from the code. Run it as `make docs`."""

from pathlib import Path

from tools.reference import cli, client, descriptors, error_codes, http_api, settings

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "docs" / "reference"
_HEADER = "<!-- Generated from the code by `make docs`. Do not edit. -->"
_BLOCK_GENERATORS = {
    "cli.md": cli.generate_blocks,
    "client.md": client.generate_blocks,
    "descriptors.md": descriptors.generate_blocks,
    "errors.md": error_codes.generate_blocks,
    "http.md": http_api.generate_blocks,
    "settings.md": settings.generate_blocks,
}


def generate_pages() -> dict[str, str]:
    """Return the text of each page, by file name."""
    return {
        name: "\n\n".join(filter(None, [_HEADER, *generate_blocks()])) + "\n"
        for name, generate_blocks in _BLOCK_GENERATORS.items()
    }


def main() -> None:
    for name, text in generate_pages().items():
        (REFERENCE_DIRECTORY / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
