"""Annotation formats, from the files to the pixels and labels of their regions."""

import base64
from tempfile import TemporaryFile

import numpy as np
import pytest
from PIL import Image, ImageDraw

from shapeseek.core.errors import InvalidInputError
from shapeseek.core.limits import Limits
from shapeseek.imaging.io.decode import ImageFile
from shapeseek.imaging.run_length import compute_area, get_bounding_box, rasterize_runs
from shapeseek.imaging.segmentation import DEFECT_CONFIG, segment_page
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.importers import annotations
from shapeseek.importers.file_tree import FileTree
from shapeseek.importers.import_plan import ImportItem, ImportPlan
from shapeseek.importers.parsing import parse_xml
from tests.images import draw_block, encode_image
from tests.importers.file_trees import encode_content, write_files

IMAGE = encode_image(np.full((100, 100), 128, np.uint8), "PNG")
PAGE = ImageFile(IMAGE, Limits()).decode_page(1)
BOX = [10, 20, 30, 10]
ROTATED_BOX = [20, 10, 10, 30]


class Dataset:
    """Calls one reader on a directory that holds a.png and b.png."""

    def __init__(self, directory, temporary_file):
        self.directory = directory
        self.tree = FileTree(Limits(), temporary_file, directory)
        self.plan = ImportPlan()

    def write_files(self, files):
        write_files(self.directory, {"a.png": IMAGE, "b.png": IMAGE} | files)
        self.tree.add_directory(self.directory, extract_archives=False)

    def read_coco(self, *entries, **overrides):
        content = {
            "images": [{"id": 1, "file_name": "a.png"}],
            "categories": [{"id": 1, "name": "pit"}],
            "annotations": [{"image_id": 1, "category_id": 1} | entry for entry in entries],
        }
        self.write_files({})
        annotations.read_coco(self.tree, "coco.json", content | overrides, self.plan)

    def read_labelme(self, *shapes, **fields):
        self.write_files({})
        content = {"shapes": shapes} | fields
        annotations.read_labelme(self.tree, "a.json", content, self.plan, "a.png")

    def read_voc(self, document):
        self.write_files({})
        annotations.read_voc(
            self.tree, "a.xml", parse_xml(encode_content(document)), self.plan, "a.png"
        )

    def read_cvat(self, shapes):
        self.write_files({})
        root = parse_xml(
            f'<annotations><image name="a.png">{shapes}</image></annotations>'.encode()
        )
        annotations.read_cvat(self.tree, "annotations.xml", root, self.plan)

    def read_yolo(self, labels, config_files=None):
        self.write_files({"a.txt": labels} | (config_files or {}))
        reader = annotations.YoloDataset(self.tree, self.tree.names, self.plan)
        reader.read_labels("a.txt", "a.png")
        return reader

    def read_mask(self, mask, label_map):
        self.write_files({"masks/a.png": mask, "labelmap.txt": label_map})
        self.plan.add(ImportItem("a.png", mask="masks/a.png"))
        annotations.apply_label_maps(self.tree, self.plan)

    def get_item(self):
        [item] = self.plan.items
        return item

    def get_regions(self):
        item = self.get_item()
        mask = self.tree.read(item.mask) if item.mask else None
        return segment_page(
            PAGE, DEFECT_CONFIG, SegmentationOptions(**item.segmentation), mask, Limits()
        )

    def get_boxes(self):
        return [
            (region.label, list(get_bounding_box(region.runs))) for region in self.get_regions()
        ]

    def get_messages(self, outcome):
        return " ".join(line.detail for line in self.plan.report_entries if line.outcome == outcome)


@pytest.fixture
def dataset(tmp_path):
    with TemporaryFile() as temporary_file:
        yield Dataset(tmp_path, temporary_file)


@pytest.mark.parametrize(
    ("entry", "expected_box"),
    [
        ({"bbox": ["10", "20", "30", "10"]}, BOX),
        ({"bbox": BOX, "image_id": 1.0, "category_id": 1.0}, BOX),
        ({"bbox": BOX, "attributes": {"rotation": 0.0}}, BOX),
        ({"bbox": BOX, "segmentation": [], "attributes": {"rotation": 90.0}}, ROTATED_BOX),
    ],
)
def test_coco_bbox_variant_gives_box(dataset, entry, expected_box):
    dataset.read_coco(entry)
    assert dataset.get_boxes() == [("pit", expected_box)]


def test_coco_no_break_space_in_category_is_space(dataset):
    dataset.read_coco({"bbox": BOX}, categories=[{"id": 1, "name": "deep\N{NO-BREAK SPACE}pit"}])
    assert dataset.get_item().label == "deep pit"


def test_coco_rotation_is_clockwise(dataset):
    dataset.read_coco({"bbox": [20, 48, 60, 4], "attributes": {"rotation": 45}})
    assert rasterize_runs(dataset.get_regions()[0].runs, PAGE.box)[65, 65]


@pytest.mark.parametrize(
    ("entry", "overrides", "expected_message"),
    [
        (
            {},
            {"images": [{"id": 1, "file_name": f"{name}.png"} for name in "ab"]},
            "share the `id`",
        ),
        ({}, {"categories": [{"id": 1, "name": name} for name in "ab"]}, "2 names"),
        ({"category_id": 0}, {}, "0 names"),
        ({"bbox": [0.1, 0.2, 0.3, 0.1]}, {}, "in pixels"),
        ({"bbox": [10, 20, "wide", 10]}, {}, "`bbox` is 'wide'"),
    ],
)
def test_coco_inconsistent_entry_fails_image(dataset, entry, overrides, expected_message):
    dataset.read_coco({"bbox": BOX} | entry, **overrides)
    assert dataset.plan.items == []
    assert "a.png" in dataset.plan.consumed_files
    assert expected_message in dataset.get_messages("failed")


def test_coco_file_listed_twice_gets_all_annotations(dataset):
    images = [{"id": image_id, "file_name": "a.png"} for image_id in (1, 2)]
    dataset.read_coco({"bbox": BOX}, {"bbox": ROTATED_BOX, "image_id": 2}, images=images)
    assert dataset.get_boxes() == [("pit", BOX), ("pit", ROTATED_BOX)]


@pytest.mark.parametrize(
    ("reader_name", "arguments"),
    [
        ("read_coco", []),
        ("read_labelme", []),
        ("read_voc", ["<annotation/>"]),
        ("read_cvat", [""]),
        ("read_yolo", ["\n"]),
    ],
)
def test_reader_without_annotations_gives_good_image(dataset, reader_name, arguments):
    getattr(dataset, reader_name)(*arguments)
    assert dataset.get_item().is_good


def build_shape(shape_type, points, label="pit", **fields):
    return {"label": label, "shape_type": shape_type, "points": points} | fields


RECTANGLE = build_shape("rectangle", [[10, 20], [40, 30]])


@pytest.mark.parametrize(
    ("shape", "expected_box"),
    [
        (build_shape("line", [[10, 25], [40, 25]]), BOX),
        (build_shape("point", [[50, 50]]), [45, 45, 10, 10]),
        (build_shape("oriented_rectangle", [[10, 20], [40, 20], [40, 30], [10, 30]]), BOX),
    ],
)
def test_labelme_shape_has_labelme_extent(dataset, shape, expected_box):
    dataset.read_labelme(shape)
    assert dataset.get_boxes() == [("pit", expected_box)]


def test_labelme_linestrip_matches_pillow_stroke(dataset):
    points = [(10, 10), (80, 30), (20, 80)]
    reference = Image.new("1", (100, 100))
    ImageDraw.Draw(reference).line(points, 1, width=10, joint="curve")
    expected = np.asarray(reference)
    dataset.read_labelme(build_shape("linestrip", points))
    actual = rasterize_runs(dataset.get_regions()[0].runs, PAGE.box) > 0
    assert (actual & expected).sum() / (actual | expected).sum() > 0.85


def test_labelme_points_are_separate_discs(dataset):
    dataset.read_labelme(build_shape("points", [[10, 10], [90, 10], [50, 90]]))
    assert compute_area(dataset.get_regions()[0].runs) == 3 * 80


def test_labelme_mask_with_hole_is_not_inverted(dataset):
    bitmap = 255 - draw_block(2, 2, size=10, top=4, left=4)
    encoded = base64.b64encode(encode_image(bitmap, "PNG")).decode()
    dataset.read_labelme(build_shape("mask", [[9.8, 20], [18.8, 29]], mask=encoded))
    assert dataset.get_boxes() == [("pit", [10, 20, 10, 10])]
    assert compute_area(dataset.get_regions()[0].runs) == 96


def test_labelme_group_merges_shapes_of_one_label(dataset):
    other = build_shape("rectangle", [[50, 20], [60, 30]], group_id=0)
    dataset.read_labelme(RECTANGLE | {"group_id": 0}, other, other | {"label": "dent"})
    assert dataset.get_boxes() == [("pit", [10, 20, 50, 10]), ("dent", [50, 20, 10, 10])]


@pytest.mark.parametrize("label", ["__ignore__", "_background_"])
def test_labelme_eraser_label_is_subtracted_from_earlier_shapes(dataset, label):
    eraser = build_shape("rectangle", [[30, 0], [99, 99]], label)
    dataset.read_labelme(RECTANGLE, eraser, RECTANGLE | {"label": "dent"})
    assert dataset.get_boxes() == [("pit", [10, 20, 20, 10]), ("dent", BOX)]


@pytest.mark.parametrize(
    ("shapes", "flags"), [([RECTANGLE | {"label": "__ignore__"}], {}), ([], {"__ignore__": True})]
)
def test_labelme_ignored_image_is_skipped(dataset, shapes, flags):
    dataset.read_labelme(*shapes, flags=flags)
    assert dataset.plan.items == []
    assert "__ignore__" in dataset.get_messages("ignored")


def test_labelme_one_image_flag_is_label(dataset):
    dataset.read_labelme(flags={"pit": True, "dent": False})
    assert dataset.get_item().label == "pit"
    assert not dataset.get_item().is_good


def test_labelme_several_image_flags_warn(dataset):
    dataset.read_labelme(flags={"pit": True, "dent": True})
    assert dataset.get_item().metadata == {"flags": ["pit", "dent"]}
    assert "several flags" in dataset.get_messages("warning")


def test_labelme_shape_flags_are_region_metadata(dataset):
    dataset.read_labelme(RECTANGLE | {"flags": {"deep": True, "occluded": False}})
    assert dataset.get_regions()[0].metadata == {"flags": ["deep"]}


def test_labelme_unknown_shape_type_raises(dataset):
    with pytest.raises(InvalidInputError, match="cuboid"):
        dataset.read_labelme(RECTANGLE | {"shape_type": "cuboid"})


VOC_BOX = "<bndbox><xmin>11</xmin><ymin>21</ymin><xmax>40</xmax><ymax>30</ymax></bndbox>"


@pytest.mark.parametrize("encoding", ["GBK", "Big5", "UTF-8", "UTF-16"])
def test_voc_declared_encoding_is_decoded(dataset, encoding):
    document = f"<annotation><object><name>凹痕</name>{VOC_BOX}</object></annotation>"
    dataset.read_voc(f'<?xml version="1.0" encoding="{encoding}"?>{document}'.encode(encoding))
    assert dataset.get_boxes() == [("凹痕", BOX)]


@pytest.mark.parametrize(
    "geometry",
    [
        f"{VOC_BOX}<attributes><attribute><name>rotation</name><value>90.0</value></attribute>"
        "</attributes>",
        "<robndbox><cx>25</cx><cy>25</cy><w>30</w><h>10</h><angle>1.570796</angle></robndbox>",
        "<polygon><pt><x>20</x><y>10</y></pt><pt><x>30</x><y>10</y></pt>"
        "<pt><x>30</x><y>40</y></pt><pt><x>20</x><y>40</y></pt></polygon>",
    ],
)
def test_voc_extension_gives_rotated_box(dataset, geometry):
    dataset.read_voc(f"<annotation><object><name>pit</name>{geometry}</object></annotation>")
    assert dataset.get_boxes() == [("pit", ROTATED_BOX)]


def test_voc_segmented_without_objects_is_not_good(dataset):
    dataset.read_voc("<annotation><segmented>1</segmented></annotation>")
    assert dataset.plan.items == []


CVAT_BOX = 'label="pit" xtl="10" ytl="20" xbr="40" ybr="30"'


@pytest.mark.parametrize(
    ("shapes", "expected_box"),
    [
        (f"<box {CVAT_BOX}/>", BOX),
        (f'<box {CVAT_BOX} rotation="90.00"/>', ROTATED_BOX),
        ('<polygon label="pit" points="10,20;40,20;40,30;10,30"/>', BOX),
        ('<polyline label="pit" points="10,20;39,20;39,29"/>', BOX),
        ('<points label="pit" points="10,20;39,29"/>', BOX),
        ('<ellipse label="pit" cx="25" cy="25" rx="15" ry="5" rotation="90"/>', ROTATED_BOX),
        ('<mask label="pit" rle="4, 2" left="7" top="8" width="3" height="2"/>', [8, 9, 2, 1]),
        (
            f'<box {CVAT_BOX} group_id="1"/><points label="pit" points="49,20" group_id="1"/>',
            [10, 20, 40, 10],
        ),
        (
            f'<box label="background" xtl="30" ytl="0" xbr="99" ybr="99" z_order="1"/>'
            f"<box {CVAT_BOX}/>",
            [10, 20, 20, 10],
        ),
    ],
)
def test_cvat_shape_gives_region(dataset, shapes, expected_box):
    dataset.read_cvat(shapes)
    assert dataset.get_boxes() == [("pit", expected_box)]


def test_cvat_tag_is_label(dataset):
    dataset.read_cvat('<tag label="pit"/>')
    assert dataset.get_item().label == "pit"


def test_cvat_unsupported_shape_fails_image(dataset):
    dataset.read_cvat('<cuboid label="pit"/>')
    assert "`cuboid` is not supported" in dataset.get_messages("failed")


def test_cvat_video_export_raises(dataset):
    root = parse_xml(b"<annotations><track/></annotations>")
    with pytest.raises(InvalidInputError, match="CVAT for images"):
        annotations.read_cvat(dataset.tree, "annotations.xml", root, dataset.plan)


LABEL_MAP = (
    "# label:color_rgb:parts:actions\nbackground:0,0,0::\ndent:128,128,128::\npit:9,200,80::"
)
BOX_MASK = np.zeros((100, 100), np.uint8)
BOX_MASK[20:30, 10:40] = 1


@pytest.mark.parametrize(
    ("mask", "expected_label"),
    [
        (BOX_MASK[..., None] * np.uint8([9, 200, 80]), "pit"),
        (BOX_MASK[..., None] * np.uint8([128, 128, 128]), "dent"),
        (BOX_MASK * 2, "pit"),
        (BOX_MASK, "dent"),
    ],
)
def test_label_map_names_single_class_mask(dataset, mask, expected_label):
    dataset.read_mask(mask, LABEL_MAP)
    assert dataset.get_boxes() == [(expected_label, BOX)]


def test_label_map_keeps_hairline_class_on_colored_background(dataset):
    mask = np.full((100, 100, 3), (0, 0, 255), np.uint8)
    mask[20:30, 10:40] = 9, 200, 80
    mask[50, 10:40] = 128
    dataset.read_mask(mask, LABEL_MAP.replace(":0,0,0", ":0,0,255"))
    assert dataset.get_boxes() == [("dent", [10, 50, 30, 1]), ("pit", BOX)]


def test_label_map_unlisted_color_raises(dataset):
    dataset.read_mask(BOX_MASK[..., None] * np.uint8([1, 2, 3]), LABEL_MAP)
    with pytest.raises(InvalidInputError, match=r"\(1, 2, 3\)"):
        dataset.get_regions()


@pytest.mark.parametrize("line", ["chip:9,200,80::", "chip:300,0,0::", "chip"])
def test_label_map_invalid_line_fails_images(dataset, line):
    dataset.read_mask(BOX_MASK, f"{LABEL_MAP}\n{line}")
    assert dataset.plan.items == []
    assert "Line 5" in dataset.get_messages("failed")


YOLO_BOX = "0 0.25 0.25 0.3 0.1"


@pytest.mark.parametrize(
    ("line", "config"),
    [
        (f"{YOLO_BOX} 0.2 0.25 0.3 0.25", "kpt_shape: [2, 2]"),
        (f"{YOLO_BOX} 0.2 0.25 1 0.3 0.25 1", "kpt_shape: [2, 3]"),
        (f"{YOLO_BOX} 0.2 0.25 2 0 0 0", ""),
        (f"{YOLO_BOX} 0.2 0.25 1", ""),
        (f"{YOLO_BOX} 0.93", ""),
        ("0 0.1 0.2 0.4 0.2 0.4 0.3 0.1 0.3", ""),
        ("0 0.1 0.2 0.4 0.2 0.4 0.3 0.1 0.3 0.93", "task: obb"),
    ],
)
def test_yolo_pose_or_oriented_line_gives_box(dataset, line, config):
    dataset.read_yolo(line, {"parts.yaml": f"names: [pit]\n{config}"})
    assert dataset.get_boxes() == [("pit", BOX)]


@pytest.mark.parametrize(
    ("line", "config_files", "expected_message"),
    [
        (f"{YOLO_BOX} 0.2 0.25 0.3 0.25", {}, "kpt_shape"),
        (YOLO_BOX, {"data.yaml": "names: [pit]\nkpt_shape: [2, 3]"}, "do not match"),
        (f"{YOLO_BOX} 45", {}, "not a confidence"),
        ("1 0.25 0.25 0.3 0.1", {"classes.txt": "pit"}, "no index 1"),
        ("0.25 0.25 0.3 0.1 0", {}, "class index 0.25"),
        ("0 0,25 0,25 0,3 0,1", {}, "not numbers"),
        (YOLO_BOX, {"classes.txt": "pit\n\ndent"}, "classes.txt is invalid"),
        (YOLO_BOX, {"data.yaml": "names: obj.names"}, "data.yaml is invalid"),
        (YOLO_BOX, {"data.yaml": "names: []"}, "data.yaml is invalid"),
        (YOLO_BOX, {"classes.txt": "pit", "obj.names": "dent"}, "which differ"),
    ],
)
def test_yolo_ambiguous_input_raises(dataset, line, config_files, expected_message):
    with pytest.raises(InvalidInputError, match=expected_message):
        dataset.read_yolo(line, config_files)


@pytest.mark.parametrize("name", ["Größe", "±0,5 µm", "corrosão", "«\xa0éclat\xa0»"])
def test_yolo_class_list_in_windows_1252_is_read_with_warning(dataset, name):
    dataset.read_yolo(YOLO_BOX, {"classes.txt": f"{name}\r\n".encode("cp1252")})
    assert dataset.get_item().label == name.replace("\xa0", " ")
    assert "not UTF-8" in dataset.get_messages("warning")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yolo_class_list_in_unicode_is_read_without_warning(dataset, encoding):
    dataset.read_yolo(YOLO_BOX, {"classes.txt": "划痕\r\n".encode(encoding)})
    assert dataset.get_boxes() == [("划痕", BOX)]
    assert dataset.plan.report_entries == []


def test_yolo_image_without_label_file_is_good_only_in_labeled_directory(dataset):
    dataset.read_yolo(YOLO_BOX).add_background_images(["a.png", "b.png", "unlabeled/c.png"])
    assert [item.file for item in dataset.plan.items if item.is_good] == ["b.png"]
