"""The tutorials give the results that they state, on the sample files that they start with."""

from tests.client.test_guides import run_guide
from tools.make_tutorial_data import write_inspection_files, write_prior_art_files


def test_prior_art_tutorial_confirms_copy_in_sample_data(client, tmp_path, monkeypatch):
    write_prior_art_files(tmp_path)
    hits = run_guide("guide-prior-art", "current", {}, tmp_path, monkeypatch)["hits"]
    assert hits[0]["document"] == "gear-2015"
    assert hits[0]["confirmed"]
    assert not [hit for hit in hits if hit["document"].endswith("2021")]


def test_inspection_tutorial_classifies_sample_frames(client, tmp_path, monkeypatch):
    write_inspection_files(tmp_path)
    decisions = run_guide("guide-inspection", "current", {}, tmp_path, monkeypatch)["decisions"]
    assert decisions == {
        "good-0": "pass",
        "good-1": "pass",
        "pit-0": "pit",
        "pit-1": "pit",
        "scratch-0": "scratch",
        "scratch-1": "scratch",
    }
