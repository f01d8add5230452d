"""The code of the current and the released guides, run unchanged on generated files."""

import csv
import re
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import DRAWING_GENERATORS, generate_defect, generate_drawing
from tests.images import draw_sheet, encode_pages

REPOSITORY_ROOT = Path(__file__).parents[2]
RELEASE_COMMIT = "ee73baa"


@pytest.fixture(params=["current", RELEASE_COMMIT])
def revision(request, client):
    yield request.param
    for collection in client.collections():
        client.collection(collection["name"]).delete()


def read_guide(name, revision):
    path = f"docs/{name}.md"
    if revision == "current":
        return (REPOSITORY_ROOT / path).read_text()
    command = ["git", "show", f"{revision}:{path}"]
    try:
        return subprocess.check_output(command, cwd=REPOSITORY_ROOT, text=True)
    except FileNotFoundError, subprocess.CalledProcessError:
        pytest.skip(f"the git history with commit {revision} is not available")


def run_guide(name, revision, files, directory, monkeypatch):
    text = read_guide(name, revision)
    for path, data in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(data)
    monkeypatch.chdir(directory)
    namespace = {}
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(compile(code, name, "exec"), namespace)
    return namespace


def test_prior_art_guide_finds_and_saves_copy(client, revision, tmp_path, monkeypatch):
    def create_patent_pdf(kind, x=400):
        return encode_pages(
            draw_sheet((generate_drawing(kind, 1, 700), x, 500, "FIG. 1")), format="PDF"
        )

    files = {f"patents/{kind}.pdf": create_patent_pdf(kind) for kind in DRAWING_GENERATORS}
    files |= {
        "patents/later.pdf": create_patent_pdf("gear", 300),
        "application.pdf": create_patent_pdf("gear", 600),
    }
    index = ["number,date,class", "later,2020-01-01,F16H 55/17"]
    index += [f"{kind},2015-02-24,F16H 55/17" for kind in DRAWING_GENERATORS]
    files["patents/index.csv"] = "\n".join(index).encode()
    hits = run_guide("guide-prior-art", revision, files, tmp_path, monkeypatch)["hits"]
    assert hits[0]["document"] == "gear"
    assert hits[0]["confirmed"]
    assert {hit["document"] for hit in hits} == set(DRAWING_GENERATORS)
    rows = csv.DictReader((tmp_path / "search.csv").read_text("utf-8-sig").splitlines())
    assert [row["document"] for row in rows if row["relevant"] == "yes"] == ["gear"]
    assert "examiner-7" in (tmp_path / "search.html").read_text()
    assert not list(client.saved_searches())


def test_inspection_guide_classifies_and_relabels_frames(client, revision, tmp_path, monkeypatch):
    def create_frame(kind, seed):
        if kind != "good":
            return encode_png(generate_defect(kind, seed)[0])
        texture = cv2.blur(np.random.default_rng(seed).normal(140, 14, (200, 200)), (1, 9))
        return encode_png(texture.astype(np.uint8))

    kinds = "pit", "scratch", "good"
    files = {f"examples/{kind}/{n}.png": create_frame(kind, n) for kind in kinds for n in range(10)}
    files |= {f"frames/{kind}.png": create_frame(kind, 20) for kind in kinds}
    namespace = run_guide("guide-inspection", revision, files, tmp_path, monkeypatch)
    assert namespace["decisions"] == {"pit": "pit", "scratch": "scratch", "good": "pass"}
    stored = client.collection("line-3").regions({"document": "coil-0815"})
    assert {region["label"] for region in stored} == {"pit", None}
