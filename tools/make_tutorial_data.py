"""Write the synthetic files of both tutorials: python tools/make_tutorial_data.py DIRECTORY."""

import argparse
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from shapeseek.imaging.synthetic import DRAWING_GENERATORS, generate_defect, generate_drawing

_CPC_CODES = {
    "gear": "F16H 55/17",
    "flowchart": "G06F 9/06",
    "truss": "E01D 6/00",
    "bottle": "B65D 1/02",
}
_PUBLICATION_YEARS = (2012, 2015, 2018, 2021)  # the tutorial's priority date excludes the last
_FRAME_CLASSES = ("pit", "scratch", "good")
_EXAMPLES_PER_CLASS = 20
_FRAMES_PER_CLASS = 2


def _write_patent(path: Path, drawing: np.ndarray) -> None:
    page = Image.new("L", (1700, 2200), 255)
    page.paste(Image.fromarray(drawing), (400, 500))
    page.convert("1").save(path, resolution=200)


def write_prior_art_files(directory: Path) -> None:
    patent_directory = directory / "patents"
    patent_directory.mkdir(parents=True, exist_ok=True)
    rows = ["number,date,class"]
    for kind in DRAWING_GENERATORS:
        for seed, year in enumerate(_PUBLICATION_YEARS):
            _write_patent(patent_directory / f"{kind}-{year}.pdf", generate_drawing(kind, seed))
            rows.append(f"{kind}-{year},{year}-02-24,{_CPC_CODES[kind]}")
    (patent_directory / "index.csv").write_text("\n".join(rows) + "\n")
    # The drawing of gear-2015, rotated, smaller and with thinner lines.
    _write_patent(
        directory / "application.pdf", np.rot90(generate_drawing("gear", 1, size=700, line_width=2))
    )


def _write_frame(path: Path, label: str, seed: int) -> None:
    if label == "good":
        noise = np.random.default_rng(seed).normal(140, 14, (200, 200))
        pixels = cv2.blur(noise, (1, 9)).astype(np.uint8)
    else:
        pixels, _ = generate_defect(label, seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def write_inspection_files(directory: Path) -> None:
    for label in _FRAME_CLASSES:
        for seed in range(_EXAMPLES_PER_CLASS):
            _write_frame(directory / "examples" / label / f"{seed}.png", label, seed)
        for index in range(_FRAMES_PER_CLASS):
            path = directory / "frames" / f"{label}-{index}.png"
            _write_frame(path, label, _EXAMPLES_PER_CLASS + index)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    output_directory = parser.parse_args().directory
    write_prior_art_files(output_directory)
    write_inspection_files(output_directory)
