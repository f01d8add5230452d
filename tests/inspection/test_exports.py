"""The CSV and COCO exports."""

import csv
import io
import json
import zipfile

import numpy as np

from shapeseek.imaging.box import Box
from shapeseek.imaging.masks.rasterization import rasterize_annotation
from shapeseek.imaging.run_length import rasterize_runs
from shapeseek.imaging.segmentation_options import RegionAnnotation
from tests.clients import assert_problem, assert_status
from tests.images import encode_pages
from tests.inspection.frames import SIDE, SPOT_BOX, URL, classify, make_frame


def export_archive(api, **query):
    response = api.get(f"{URL}/export", params={"format": "coco", **query})
    assert response.status_code == 200
    return response.content


def list_regions(api, name):
    regions = assert_status(api.get(f"/v1/collections/{name}/regions"))["regions"]
    return sorted(
        (region["image"].removesuffix(".png"), region["box"], str(region["label"]))
        for region in regions
    )


def test_export_csv_filter_gives_predictions_without_formulas(inspector):
    metadata = {"note": "=1+1", "shift": 2}
    verdict = classify(inspector, make_frame(30, 10), store=True, id="@serial", metadata=metadata)
    response = inspector.get(f"{URL}/export", params={"filter": '{"status": "defective"}'})
    [row] = csv.DictReader(io.StringIO(response.content.decode("utf-8-sig")))
    assert row["id"] == "'@serial"
    assert row["metadata.note"] == "'=1+1"
    assert row["metadata.shift"] == "2"
    assert row["status"] == "defective"
    assert float(row["anomaly_score"]) == verdict["anomaly_score"]


def test_export_coco_imports_with_same_regions_and_labels(inspector, start, tmp_path):
    mask = np.zeros((SIDE, SIDE), np.uint8)
    mask[10:40, 20:70] = 255
    mask[20:30, 30:40] = 0  # a hole, which a polygon would lose
    inspector.add(make_frame(40), id="masked", label="ring", mask=mask)
    inspector.add(make_frame(41, 10), id="boxed", label="dark", box=SPOT_BOX)
    classify(inspector, make_frame(42, 10), store=True, id="rejected")
    classify(inspector, make_frame(43), store=True, id="passed")
    data = export_archive(inspector)

    content = json.loads(zipfile.ZipFile(io.BytesIO(data)).read("annotations.json"))
    page = Box(0, 0, SIDE, SIDE)
    annotation = RegionAnnotation(rle=content["annotations"][0]["segmentation"])
    assert np.array_equal(rasterize_runs(rasterize_annotation(annotation, page), page), mask > 0)

    target = start(data=tmp_path / "target")
    target.create_collection("defects")
    target.wait_for_job(assert_status(target.send_form(f"{URL}/imports", archive=data), 202))
    assert list_regions(target, "c") == list_regions(inspector, "c")


def test_export_coco_unsafe_ids_and_pages_get_distinct_relative_names(sqlite_client):
    sqlite_client.create_collection("defects")
    for seed, id in enumerate(["a/../../b", "Frame.png", "frame"]):
        sqlite_client.add(make_frame(seed), id=id, label="good")
    pages = encode_pages(make_frame(5), make_frame(6), format="TIFF")
    sqlite_client.add(pages, id="strip", label="good")
    names = zipfile.ZipFile(io.BytesIO(export_archive(sqlite_client))).namelist()
    assert names == [
        "image+1.png",
        "Frame.png",
        "image+3.png",
        "strip-1.png",
        "strip-2.png",
        "annotations.json",
    ]


def test_export_coco_missing_file_is_listed(sqlite_client, tmp_path):
    sqlite_client.create_collection("defects")
    size = sqlite_client.add(make_frame(0), id="lost", label="good")["bytes"]
    [file] = [path for path in tmp_path.rglob("*") if path.stat().st_size == size]
    file.unlink()
    archive = zipfile.ZipFile(io.BytesIO(export_archive(sqlite_client)))
    assert archive.read("export-errors.txt").startswith(b"lost: ")


def test_export_coco_of_shapes_is_rejected(sqlite_client):
    sqlite_client.create_collection("shapes")
    response = sqlite_client.get(f"{URL}/export", params={"format": "coco"})
    assert_problem(response, 422, "invalid-request")
