"""What directory layouts imply: masks, sidecar files, good images, and `format`."""

import cv2
import pytest

from shapeseek.core.errors import InvalidInputError
from shapeseek.imaging.synthetic import generate_defect, generate_drawing
from tests.images import draw_block, encode_image, encode_pages
from tests.importers.file_trees import discover_files, get_details, import_files, list_regions

PHOTO = generate_defect("pit", 1, 64)[0]
JPEG = encode_image(PHOTO, "JPEG")
MASK = draw_block(10, 20)
WHOLE_BOX = [0, 0, 64, 64]
YOLO_BOX = "0 0.5 0.5 0.2 0.2"


def get_masks(plan):
    return {item.file: item.mask for item in plan.items}


@pytest.mark.parametrize(
    ("name", "content"),
    [("US123.txt", "A gear."), ("US123.txt", ""), ("US123.txt", YOLO_BOX), ("US123.json", "{")],
)
def test_pdf_with_sidecar_file_is_imported_plainly(tmp_path, name, content):
    plan = discover_files(tmp_path, {"US123.pdf": encode_pages(MASK, format="PDF"), name: content})
    assert [item.document for item in plan.items] == ["US123"]
    assert plan.profile is None


@pytest.mark.parametrize("text", ["FIG. 1 shows a gear.", ""])
def test_image_with_ocr_text_is_imported_plainly(tmp_path, text):
    plan = discover_files(tmp_path, {"sheet.png": MASK, "sheet.txt": text})
    assert get_masks(plan) == {"sheet.png": None}
    assert plan.profile is None
    assert "sheet.txt" in get_details(plan, "ignored")


def test_yolo_file_with_two_candidate_images_fails(tmp_path):
    plan = discover_files(tmp_path, {"a.jpg": JPEG, "a.bmp": JPEG, "a.txt": YOLO_BOX})
    assert plan.items == []
    assert "a.bmp or a.jpg" in get_details(plan, "failed")["a.txt"]


@pytest.mark.parametrize(
    "files",
    [
        {"x.jpg": JPEG, "x.png": PHOTO},
        {"x.jpg": JPEG, "x.png": generate_defect("scratch", 2, 64)[0]},
        {
            "x.jpg": encode_image(generate_drawing("gear", 1, 400), "JPEG"),
            "x.png": generate_drawing("gear", 1, 400),
        },
        {"x.jpg": JPEG, "x_label.png": generate_defect("scratch", 2, 64)[0]},
    ],
)
def test_png_beside_jpeg_that_is_no_mask_is_an_image(tmp_path, files):
    assert get_masks(discover_files(tmp_path, files)) == dict.fromkeys(files)


@pytest.mark.parametrize("mask", [MASK, MASK * 0, MASK // 255, cv2.GaussianBlur(MASK, (3, 3), 0)])
def test_png_beside_jpeg_with_flat_areas_is_a_mask(tmp_path, mask):
    assert get_masks(discover_files(tmp_path, {"x.jpg": JPEG, "x.png": mask})) == {"x.jpg": "x.png"}


def test_mask_of_one_split_is_not_paired_with_another_split(tmp_path):
    files = dict.fromkeys(["images/train/a.png", "images/val/b.png"], PHOTO)
    files |= dict.fromkeys(["masks/val/a.png", "masks/val/b.png"], MASK)
    assert get_masks(discover_files(tmp_path, files))["images/train/a.png"] is None


def test_cvat_mask_export_uses_class_masks_and_label_map(sqlite_client):
    colored = MASK[..., None] // 255 * cv2.merge([MASK * 0 + index for index in (250, 50, 83)])
    files = {"JPEGImages/a.png": PHOTO, "SegmentationClass/a.png": colored}
    files |= {"SegmentationObject/a.png": MASK}
    files |= {"labelmap.txt": "background:0,0,0::\nscratch:250,50,83::\n"}
    report, images = import_files(sqlite_client, files)
    assert report["SegmentationObject/a.png"]["outcome"] == "ignored"
    assert list_regions(images["JPEGImages/a.png"]) == [("scratch", [5, 5, 20, 10])]


@pytest.mark.parametrize(
    "files",
    [
        {"train/good/x.png": PHOTO},
        {"Good/camera1/x.png": PHOTO},
        {"ok/x.png": PHOTO},
        {"pit/x.png": PHOTO, "pit/x_mask.png": MASK * 0},
        {"x.png": PHOTO, "m.png": MASK * 0, "manifest.csv": "file,mask,label\nx.png,m.png,pit"},
        {"x.png": PHOTO, "manifest.csv": "file,label\nx.png,ok"},
        {"x.png": PHOTO, "labels.csv": "file,label,xmin,ymin,xmax,ymax\nx.png,,,,,"},
        {
            "x.png": PHOTO,
            "coco.json": {"images": [{"id": 1, "file_name": "x.png"}], "annotations": []},
        },
        {"images/x.png": PHOTO, "labels/x.txt": ""},
        {"images/x.png": PHOTO, "images/y.png": PHOTO, "labels/y.txt": YOLO_BOX},
        {"test/pit/x.png": PHOTO, "ground_truth/pit/x/000.png": MASK * 0},
    ],
)
def test_good_image_is_stored_whole_under_good_label(sqlite_client, files):
    sqlite_client.create_collection("defects", good_label="ok")
    name = next(iter(files))
    image = import_files(sqlite_client, files)[1][name]
    assert image["label"] == "ok"
    assert list_regions(image) == [("ok", WHOLE_BOX)]
    assert import_files(sqlite_client, files)[0][name]["outcome"] == "repeat"


def test_good_directory_in_shapes_collection_is_an_ordinary_class(sqlite_client):
    image = import_files(sqlite_client, {"Good/a.png": MASK}, profile="shapes")[1]["Good/a.png"]
    assert image["label"] == "Good"


def test_mvtec_loco_layout_gives_one_region_for_each_mask_file(sqlite_client):
    files = dict.fromkeys(["box/train/good/000.png", "box/test/logical/000.png"], PHOTO)
    files["box/test/logical/001.png"] = PHOTO
    files["box/ground_truth/logical/000/000.png"] = MASK // 255 * 240
    files["box/ground_truth/logical/000/001.png"] = draw_block(4, 6, top=0, left=0)
    files["box/ground_truth/logical/001/000.png"] = draw_block(4, 4, top=60, left=60)
    images = import_files(sqlite_client, files)[1]
    assert {id: list_regions(image) for id, image in images.items()} == {
        "box/train/good/000.png": [("good", WHOLE_BOX)],
        "box/test/logical/000.png": [("logical", [5, 5, 20, 10]), ("logical", [0, 0, 6, 4])],
        "box/test/logical/001.png": [("logical", [60, 60, 4, 4])],
    }


def test_white_mask_among_black_on_white_masks_is_a_good_image(sqlite_client):
    files = {"images/a.png": PHOTO, "masks/a.png": 255 - MASK}
    files |= {"images/b.png": PHOTO, "masks/b.png": 255 - MASK * 0}
    images = import_files(sqlite_client, files)[1]
    assert list_regions(images["images/a.png"]) == [(None, [5, 5, 20, 10])]
    assert images["images/b.png"]["label"] == "good"


@pytest.mark.parametrize("text", ["<us-patent-grant><cut", "<PATDOC><SDOBI>"])
def test_patent_package_with_unreadable_text_skips_its_images(tmp_path, text):
    files = {"US1/US1.XML": text, "US1/US1-D00001.TIF": encode_pages(MASK), "other.png": MASK}
    assert get_masks(discover_files(tmp_path, files)) == {"other.png": None}


MIXED = {
    "pit/a.jpg": JPEG,
    "pit/a.png": MASK,
    "pit/a.txt": YOLO_BOX,
    "t.csv": "file,label\npit/a.jpg,dent",
}


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("images", [("pit/a.jpg", None, None), ("pit/a.png", None, None)]),
        ("directories", [("pit/a.jpg", "pit", None), ("pit/a.png", "pit", None)]),
        ("masks", [("pit/a.jpg", "pit", "pit/a.png")]),
        ("manifest", [("pit/a.jpg", "dent", None)]),
    ],
)
def test_discover_with_format_reads_only_that_format(tmp_path, format, expected):
    plan = discover_files(tmp_path, MIXED, format=format)
    assert [(item.file, item.label, item.mask) for item in plan.items] == expected


def test_discover_with_absent_format_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="No file is in the format 'coco'"):
        discover_files(tmp_path, MIXED, format="coco")


@pytest.mark.parametrize("text", ["", "\r\n", "\ufeff"])
@pytest.mark.parametrize("label_file", ["a.txt", "labels/a.txt"])
@pytest.mark.parametrize("config", [{"classes.txt": "pit"}, {"parts.yaml": "names: [pit]"}])
def test_yolo_only_label_file_empty_with_class_list_is_good(tmp_path, text, label_file, config):
    plan = discover_files(tmp_path, {"a.jpg": JPEG, label_file: text} | config)
    assert [item.file for item in plan.items if item.is_good] == ["a.jpg"]
    assert plan.report_entries == []


def test_yolo_empty_class_list_fails_labeled_images(tmp_path):
    plan = discover_files(tmp_path, {"a.jpg": JPEG, "a.txt": YOLO_BOX, "classes.txt": ""})
    assert plan.items == []
    assert "class list is empty" in get_details(plan, "failed")["classes.txt"]


@pytest.mark.parametrize(
    ("encoding", "label"),
    [("gbk", "划痕"), ("gbk", "坑"), ("euc_kr", "긁힘"), ("cp1251", "трещина")],
)
def test_yolo_class_list_in_other_code_page_fails_labeled_images(tmp_path, encoding, label):
    files = {"a.jpg": JPEG, "a.txt": YOLO_BOX, "background.jpg": JPEG}
    plan = discover_files(tmp_path, files | {"classes.txt": f"{label}\r\n".encode(encoding)})
    failures = get_details(plan, "failed")
    assert [(item.file, item.is_good) for item in plan.items] == [("background.jpg", True)]
    assert "classes.txt" in failures["a.txt"]
    assert "Save it as UTF-8" in failures["classes.txt"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("manifest.csv", "file,label\na.jpg,划痕"),
        (
            "all.json",
            '{"images": [], "annotations": [], "categories": [{"id": 1, "name": "划痕"}]}',
        ),
    ],
)
def test_discover_dataset_file_in_other_code_page_is_refused(tmp_path, name, text):
    with pytest.raises(InvalidInputError, match=f"{name} is not UTF-8"):
        discover_files(tmp_path, {"a.jpg": JPEG, name: text.encode("gbk")})
