"""Analysis jobs: self-organizing maps, outliers, label issues and clusters."""

import cv2
import numpy as np
import pytest

from shapeseek.imaging.synthetic import (
    DEFECT_CLASSES,
    DRAWING_GENERATORS,
    generate_defect,
    generate_drawing,
)
from shapeseek.learning.distances import find_nearest_references
from shapeseek.learning.som import train_som
from shapeseek.storage.repositories import region_samples
from tests.clients import assert_problem, assert_status
from tests.images import draw_block

COLLECTION_URL = "/v1/collections/c"


def run_analysis(api, route, name="c"):
    job = api.wait_for_job(assert_status(api.post(f"/v1/collections/{name}/{route}"), 202))
    assert job["state"] == "done", job
    return job["result"]


def add_defects(api, kinds_and_seeds, name="c", labeled=True):
    for kind, seed in kinds_and_seeds:
        image, mask = generate_defect(kind, seed)
        api.add(image, name, mask=mask, id=f"{kind} {seed}", label=kind if labeled else "")


def get_cell_ids(result):
    return {
        (cell["x"], cell["y"]): [region["id"] for region in cell["regions"]]
        for cell in result["cells"]
    }


def test_train_som_on_curved_surface_preserves_topology():
    """Neighboring units hold neighboring points, and every unit lies close to the sheet."""
    u, v = np.random.default_rng(0).uniform(-1, 1, (2, 3000))
    points = np.column_stack([np.sin(2 * u), np.cos(2 * u), 1.5 * v]).astype(np.float32)
    units = train_som(points, 10)
    best = find_nearest_references(points, units)
    agreement = abs(np.corrcoef([u, v, best % 10, best // 10])[:2, 2:])
    assert agreement.max(axis=1).min() > 0.95
    assert len(set(best)) == 100
    assert ((points - units[best]) ** 2).sum(axis=1).mean() < 0.03


def test_map_in_any_insertion_order_separates_classes(sqlite_client):
    kinds_and_seeds = [(kind, seed) for kind in DEFECT_CLASSES for seed in range(6)]
    maps = []
    for name, order in (("c", kinds_and_seeds), ("d", kinds_and_seeds[::-1])):
        sqlite_client.create_collection("defects", name)
        add_defects(sqlite_client, order, name, labeled=False)
        sqlite_client.wait_until_idle(name)
        maps.append(run_analysis(sqlite_client, "maps?side=4", name))
    cells = get_cell_ids(maps[0])
    assert cells == get_cell_ids(maps[1])
    assert sum(map(len, cells.values())) == maps[0]["mapped"] == 24
    assert sum(id.split()[0] == ids[0].split()[0] for ids in cells.values() for id in ids) >= 22
    assert assert_status(sqlite_client.get(f"{COLLECTION_URL}/jobs"))["jobs"][0]["result"] is None
    first = maps[0]["cells"][0]["regions"][0]
    assert (
        first["box"]
        == assert_status(sqlite_client.get(f"{COLLECTION_URL}/regions/{first['region']}"))["box"]
    )
    assert sqlite_client.get(first["links"]["thumbnail"]).status_code == 200


@pytest.mark.parametrize(
    ("profile", "descriptors"),
    [("drawings", None), ("shapes", None), ("drawings", ["lph-8dc"]), ("shapes", ["cch"])],
)
def test_map_of_empty_or_sampled_collection_counts_regions(
    sqlite_client, monkeypatch, profile, descriptors
):
    monkeypatch.setattr(region_samples, "MAX_SAMPLE_SIZE", 3)
    sqlite_client.create_collection(profile, descriptors=descriptors)
    assert run_analysis(sqlite_client, "maps")["cells"] == []
    for count, kind in enumerate(DRAWING_GENERATORS, 1):
        sqlite_client.add(
            generate_drawing(kind, 0, 300) if profile == "drawings" else draw_block(8 * count, 20)
        )
        if count in (1, 4):
            result = run_analysis(sqlite_client, "maps")
            assert result["total"] == count
            assert sum(cell["size"] for cell in result["cells"]) == min(count, 3)
    assert_problem(sqlite_client.post(f"{COLLECTION_URL}/maps?side=33"), 422, "invalid-request")


def test_analysis_jobs_with_defects_link_region_thumbnails(api):
    api.create_collection("defects")
    add_defects(api, [(kind, seed) for kind in ("pit", "scratch") for seed in range(8)])
    add_defects(api, [("pit", 8), ("scratch", 8)], labeled=False)
    ring = cv2.circle(np.zeros((200, 200), np.uint8), (100, 100), 60, 255, 14)
    api.add(
        np.where(ring, 250, generate_defect("pit", 0)[0]).astype(np.uint8), mask=ring, id="ring"
    )
    api.wait_until_idle()
    outliers = run_analysis(api, "novelties")
    assert outliers["novel"][0]["id"] == "ring"
    assert outliers["examined"] == 3
    assert len(outliers["novel"]) < 3
    assert_status(api.patch(f"{COLLECTION_URL}/images/pit 0", json={"label": "scratch"}))
    [label_issue] = run_analysis(api, "doubts")["doubts"]
    [cluster] = run_analysis(api, "clusters?count=1")["clusters"]
    assert [reference["region"] for reference in cluster["typical"]] == cluster["regions"]
    for reference in (
        outliers["novel"][0],
        label_issue,
        *label_issue["neighbours"],
        *cluster["typical"],
    ):
        assert "box=" in reference["links"]["thumbnail"]
