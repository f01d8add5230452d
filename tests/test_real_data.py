"""Tests on third-party files, skipped unless SHAPESEEK_TEST_DATA names their directory."""

import csv
import re
import shutil
from collections import Counter

import numpy as np
import pytest

from benchmarks.figure_labels import evaluate_grant
from shapeseek.core.limits import Limits
from shapeseek.imaging.io.decode import ImageFile
from tests.clients import assert_status, run_command
from tests.sizes import IS_QUICK_RUN, get_size

QUICK_RUN_DOCUMENTS = "EP2850716B1", "USD681887", "USD883219", "WO2018222274A1"
UNSUPPORTED_FORMATS = re.compile(
    r"minisblack-(06|10|12|14|24|32)|contig-12|planar-16|testorig12|rgb32f|caspian|rgb32bf"
)


def read_pixels(path):
    return np.asarray(
        ImageFile(path.read_bytes(), Limits()).decode_page(1).image.convert("RGB"), float
    )


def test_add_image_supported_format_is_accepted(sqlite_client, real_data):
    sqlite_client.create_collection("defects", descriptors=["cch"])
    files = [
        path
        for path in (real_data / "formats").rglob("*.*")
        if path.suffix not in (".md", ".txt", ".README")
    ]
    assert len(files) > 300
    for file in files:
        response = sqlite_client.send_form(
            "/v1/collections/c/images", image=file.read_bytes(), split=False
        )
        assert response.is_success or (
            response.status_code == 415 and UNSUPPORTED_FORMATS.search(file.name)
        ), file


@pytest.mark.parametrize(
    ("pattern", "reference", "tolerance"),
    [
        ("pillow/g4_orientation_?.tif", "g4_orientation_1.tif", 9),
        ("pillow/g4-fillorder-test.tif", "g4-fillorder-test.png", 0),
        ("pillow/12bit.cropped.tif", "12in16bit.tif", 0),
        ("pillow/hopper4*.tif", "hopper4.tif", 0),
        ("pillow/hopper_*[68]bit.pgm", "hopper_gray.jpg", 4),
        ("pillow/hopper.[pLgw][nai][gbf]*", "hopper.png", 12),
        ("pillow/pil_sample_cmyk.jpg", "pil_sample_rgb.jpg", 25),
        ("exif-orientation/*.jpg", "Portrait_1.jpg", 3),
        ("libtiff/minisblack-1c-*.tiff", "minisblack-1c-8b.pgm", 1),
        ("libtiff/miniswhite-1c-1b.tiff", "miniswhite-1c-1b.pbm", 0),
        ("libtiff/rgb-3c-*", "rgb-3c-8b.ppm", 1),
        ("libtiffpic/depth/flower-minisblack-16.tif", "flower-minisblack-08.tif", 1),
        ("libtiffpic/depth/flower-rgb-*-08.tif", "flower-rgb-contig-16.tif", 2),
        ("libtiffpic/quad-jpeg.tif", "quad-tile.tif", 4),
        ("bmpsuite/g/pal8[o0rtv-]*.bmp", "../reference/pal8.png", 0),
        ("bmpsuite/g/rgb[23][42].bmp", "../reference/rgb24.png", 0),
        ("pngsuite/bas[in]0g16.png", "reference/basn0g16.bmp", 1),
        ("pngsuite/bas[in]2c16.png", "reference/basn2c16.bmp", 1),
        ("pngsuite/tb[bgrwy]n[23]*.png", "tp1n3p08.png", 3),
        ("pngsuite/tbwn0g16.png", "tbbn0g04.png", 6),
        ("ocrmypdf/[cj][cb]i[tg]*.pdf", "linn.png", 1.1),
    ],
)
def test_decode_page_format_matches_reference(real_data, pattern, reference, tolerance):
    files = list((real_data / "formats").glob(pattern))
    assert files
    for file in files:
        assert (
            np.abs(read_pixels(file) - read_pixels(file.parent / reference)).mean() <= tolerance
        ), file


def import_directory(sqlite_client, directory):
    run_command("import", "c", directory, "--data", sqlite_client.service.settings.data)
    return assert_status(sqlite_client.get("/v1/collections/c/images?limit=1000"))["images"]


def test_import_documents_stores_drawing_pages_only(sqlite_client, real_data, tmp_path):
    paths = sorted((real_data / "documents").glob("*.pdf"))
    if IS_QUICK_RUN:
        paths = [path for path in paths if path.stem in QUICK_RUN_DOCUMENTS]
    directory = tmp_path / "documents"
    directory.mkdir()
    for path in paths:
        shutil.copy(path, directory)
    with (real_data / "documents/drawing-pages.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if (directory / row["file"]).exists()]
    drawing_pages = {(row["file"][:-4], int(row["page"])) for row in rows}
    images = import_directory(sqlite_client, directory)
    stored_pages = {
        (image["document"], region["page"]) for image in images for region in image["regions"]
    }
    all_pages = {
        (image["document"], page) for image in images for page in range(2, image["pages"] + 1)
    }
    labels = [
        (region["page"], region["metadata"].get("figure"))
        for image in images
        for region in image["regions"]
        if image["document"] == "USD681887" and region["kind"] == "figure" and region["page"] > 1
    ]
    assert drawing_pages <= stored_pages
    assert (all_pages - drawing_pages) & stored_pages == set()
    assert ("EP2850716B1", 1) not in stored_pages  # its front page has a table and no figure
    assert labels == list(zip([3, 4, 5, 5, 6, 6, 7], "1234567", strict=True))


def test_import_uspto_grants_figure_counts_match_metadata(sqlite_client, real_data, tmp_path):
    grant_count = get_size(quick=8, full=50)
    for grant in sorted((real_data / "uspto-grants").glob("*/"))[:grant_count]:
        shutil.copytree(grant, tmp_path / "grants" / grant.name)
    detected_counts = Counter()
    expected_counts = {}
    for image in import_directory(sqlite_client, tmp_path / "grants"):
        expected_counts[image["document"]] = image["metadata"]["figures"]
        if image["metadata"]["sheet"]:  # sheet 0, the front page, repeats a figure
            figures = [region for region in image["regions"] if region["kind"] != "sheet"]
            detected_counts[image["document"]] += len(figures)
    mismatches = [
        grant for grant, count in expected_counts.items() if detected_counts[grant] != count
    ]
    assert len(expected_counts) == grant_count
    assert len(mismatches) <= 1, mismatches


@pytest.mark.parametrize(
    "grant",
    ["USD0913174-20210316", "USD0919445-20210518", "USD0930094-20210907", "USD0939222-20211228"],
    ids=["hague", "wide-typeface", "callout", "sideways"],
)
def test_label_figures_uspto_grant_labels_match_descriptions(real_data, grant):
    counts = evaluate_grant(real_data / "uspto-grants" / grant)
    assert counts.right_count == counts.figure_count


def test_search_hague_publication_before_priority_date_is_prior_art(sqlite_client, real_data):
    [image, *_] = import_directory(
        sqlite_client, real_data / "uspto-grants" / "USD0913174-20210316"
    )
    [hit] = sqlite_client.search_hits(
        like=image["id"], priority_date="2020-06-01", group_by="document"
    )
    assert hit["prior_art"] == {
        "reason": "published",
        "field": "first_publication_date",
        "date": "2019-12-20",
    }


@pytest.mark.parametrize(
    ("directory", "image_count", "labels"),
    [
        pytest.param(
            "coco", 87, {"defect", "good"}, marks=pytest.mark.skipif(IS_QUICK_RUN, reason="slow")
        ),
        ("labelme", 6, {"Pitting"}),
        ("yolo", 28, {"crack"}),
        ("index-masks", 42, set("123")),
    ],
)
def test_import_annotated_directory_needs_no_options(
    sqlite_client, real_data, directory, image_count, labels
):
    images = import_directory(sqlite_client, real_data / "annotations" / directory)
    actual_labels = {region["label"] for image in images for region in image["regions"]}
    assert len(images) == image_count
    assert actual_labels - {None} == labels
