"""Which file a path in a manifest or annotation file refers to."""

import pytest

from tests.images import draw_block
from tests.importers.file_trees import discover_files, discover_path, get_details, write_files

IMAGE = draw_block(9, 9)


def make_manifest(*references):
    return "\n".join(["file,id", *(f"{path},row{index}" for index, path in enumerate(references))])


def list_manifest_files(plan):
    return [item.file for item in plan.items if item.id]


def make_coco(file_name):
    return {"images": [{"id": 1, "file_name": file_name}], "annotations": []}


@pytest.mark.parametrize(
    ("manifest", "reference", "images"),
    [
        ("manifest.csv", "line1/b.png", ["line2/b.png"]),
        ("manifest.csv", "line1/b.png", ["b.png"]),
        ("manifest.csv", "line1/b.png", ["line1/a.png", "old/line1/b.png"]),
        ("manifest.csv", "train/b.png", ["test/b.png"]),
        ("manifest.csv", "images/b.png", ["masks/b.png"]),
        ("manifest.csv", "b.png", ["images/a.png", "masks/b.png"]),
        ("manifest.csv", "b.png", ["a.png", "old/b.png"]),
        ("manifest.csv", "/mnt/line1/b.png", ["line2/b.png"]),
        ("manifest.csv", "C:\\line1\\b.png", ["line1/a.png", "b.png"]),
        ("manifest.csv", "../b.png", ["b.png"]),
        ("line1/manifest.csv", "b.png", ["line1/a.png", "line2/b.png"]),
        ("val/manifest.csv", "b.png", ["train/b.png"]),
    ],
)
def test_manifest_with_missing_file_fails_the_row(tmp_path, manifest, reference, images):
    files = dict.fromkeys(images, IMAGE) | {manifest: make_manifest(reference)}
    plan = discover_files(tmp_path, files)
    assert list_manifest_files(plan) == []
    assert "no file" in get_details(plan, "failed")[f"{manifest} line 2"]


@pytest.mark.parametrize("mask", ["masks/a.png", "a.png", "/mnt/masks/a.png"])
def test_manifest_with_missing_mask_skips_the_image(tmp_path, mask):
    files = {"images/a.png": IMAGE, "manifest.csv": f"file,mask\nimages/a.png,{mask}"}
    plan = discover_files(tmp_path, files)
    assert plan.items == []
    assert "no file" in get_details(plan, "failed")["manifest.csv line 2"]


def test_manifest_with_literal_paths_searches_no_other_directory(tmp_path):
    files = {"a.png": IMAGE, "images/b.png": IMAGE, "manifest.csv": make_manifest("a.png", "b.png")}
    assert list_manifest_files(discover_files(tmp_path, files)) == ["a.png"]


def test_manifest_with_two_absolute_paths_for_one_file_fails_both(tmp_path):
    files = {"b.png": IMAGE, "manifest.csv": make_manifest("/mnt/x/b.png", "/mnt/y/b.png")}
    assert list_manifest_files(discover_files(tmp_path, files)) == []


@pytest.mark.parametrize(
    ("manifest", "reference", "image"),
    [
        ("manifest.csv", "a.png", "images/a.png"),
        ("manifest.csv", "a.png", "pit/a.png"),
        ("manifest.csv", "Images\\A.PNG", "images/a.png"),
        ("manifest.csv", "dataset/images/a.png", "images/a.png"),
        ("manifest.csv", "D:\\export\\line1\\a.png", "line1/a.png"),
        ("lists/manifest.csv", "images/a.png", "images/a.png"),
        ("lists/manifest.csv", "../images/a.png", "images/a.png"),
        ("set/manifest.csv", "set/a.png", "set/a.png"),
    ],
)
def test_manifest_with_another_base_directory_finds_the_file(tmp_path, manifest, reference, image):
    plan = discover_files(tmp_path, {image: IMAGE, manifest: make_manifest(reference)})
    assert list_manifest_files(plan) == [image]


def test_manifest_with_bare_names_finds_image_and_mask(tmp_path):
    files = {"images/a.png": IMAGE, "masks/a.png": IMAGE, "manifest.csv": "file,mask\na.png,a.png"}
    [item] = discover_files(tmp_path, files).items
    assert item.file == "images/a.png"
    assert item.mask == "masks/a.png"


def test_coco_file_of_one_split_finds_only_that_split(tmp_path):
    files = {"train2017/a.png": IMAGE, "val2017/a.png": IMAGE}
    files["annotations/instances_val2017.json"] = make_coco("a.png")
    plan = discover_files(tmp_path, files, format="coco")
    assert [item.file for item in plan.items] == ["val2017/a.png"]


@pytest.mark.parametrize("entry", ["", "manifest.csv"])
@pytest.mark.parametrize(
    "reference", ["../outside/a.png", "{root}/outside/a.png", "link.png", "linked/a.png"]
)
def test_manifest_with_path_outside_the_directory_reads_nothing(tmp_path, entry, reference):
    manifest = make_manifest(reference.format(root=tmp_path))
    write_files(tmp_path, {"outside/a.png": IMAGE, "in/manifest.csv": manifest})
    (tmp_path / "in/link.png").symlink_to(tmp_path / "outside/a.png")
    (tmp_path / "in/linked").symlink_to(tmp_path / "outside")
    plan = discover_path(tmp_path / "in" / entry)
    assert plan.items == []
    assert "manifest.csv line 2" in get_details(plan, "failed")


def test_directory_with_symlinks_follows_only_those_that_stay_inside(tmp_path):
    write_files(tmp_path, {"outside.png": IMAGE, "in/a.png": IMAGE})
    (tmp_path / "in/b.png").symlink_to("a.png")
    (tmp_path / "in/c.png").symlink_to("../outside.png")
    (tmp_path / "alias").symlink_to("in")
    plan = discover_path(tmp_path / "alias")
    assert [item.file for item in plan.items] == ["a.png", "b.png"]
    assert "symbolic link" in get_details(plan, "failed")["c.png"]
