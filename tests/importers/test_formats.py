"""Each supported format, imported through the HTTP API."""

import base64

import pytest

from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_defect, generate_drawing
from shapeseek.importers.parsing import decode_text
from tests.clients import assert_status
from tests.images import draw_block, encode_image, encode_pages
from tests.importers.file_trees import create_tar, create_zip, import_files, list_regions

PHOTO = generate_defect("pit", 1, 64)[0]
MASK = draw_block(10, 20)
BOX = [5, 5, 20, 10]
JPEG = encode_image(PHOTO, "JPEG")
RING = [5, 5, 25, 5, 25, 15, 5, 15]


def get_profile(api):
    return assert_status(api.get("/v1/collections/c"))["profile"]


@pytest.mark.parametrize(
    ("image", "mask", "label"),
    [
        ("pit/x.png", "pit/masks/x.png", "pit"),
        ("images/pit/x.jpg", "masks/pit/x.png", "pit"),
        ("Pit/x.png", "Pit/X_Mask.PNG", "Pit"),
        ("pit/Imgs/x.jpg", "pit/Imgs/x.png", "pit"),
        ("test/pit/x.png", "ground_truth/pit/x_mask.png", "pit"),
        ("train_images/x.png", "train_masks/x.png", None),
        ("images/val/x.jpg", "annotations/val/x.png", None),
    ],
)
def test_import_mask_layout_pairs_masks_and_labels_by_directory(sqlite_client, image, mask, label):
    _, images = import_files(
        sqlite_client, {image: PHOTO, mask: MASK, "__MACOSX/._x.png": b"resource fork"}
    )
    assert {id: list_regions(stored) for id, stored in images.items()} == {image: [(label, BOX)]}
    assert get_profile(sqlite_client) == "defects"


def test_import_class_index_masks_override_directory_labels(sqlite_client):
    files = {f"images/lot/{index}.jpg": JPEG for index in range(3)}
    files |= {f"masks/lot/{index}.png": MASK // 255 * index for index in range(3)}
    for _ in range(2):
        report, images = import_files(sqlite_client, files)
        assert [list_regions(images[f"images/lot/{index}.jpg"]) for index in range(3)] == [
            [("good", [0, 0, 64, 64])],
            [("1", BOX)],
            [("2", BOX)],
        ]
    assert {line["outcome"] for line in report.values()} == {"repeat"}


@pytest.mark.parametrize(
    ("image", "expected"),
    [(generate_drawing("gear", 1, 400), "drawings"), (MASK, "shapes"), (PHOTO, "defects")],
)
def test_import_without_profile_detects_it_from_images(sqlite_client, image, expected):
    import_files(sqlite_client, {"a.png": image}, create_tar)
    assert get_profile(sqlite_client) == expected


COCO = {
    "images": [{"id": 7, "file_name": "x.jpg", "width": 64, "height": 64}],
    "categories": [{"id": 1, "name": "pit"}],
}
LABELME = {"shapes": [{"label": "pit", "points": [[25, 15], [5, 5]], "shape_type": "rectangle"}]}
VOC = """<annotation><filename>x.jpg</filename><object><name>pit</name>
<bndbox><xmin>6</xmin><ymin>6</ymin><xmax>25</xmax><ymax>15</ymax></bndbox></object></annotation>"""


def build_coco_files(**fields):
    return {
        "annotations/all.json": COCO
        | {"annotations": [{"image_id": 7, "category_id": 1, **fields}]}
    }


@pytest.mark.parametrize(
    "annotation",
    [
        build_coco_files(segmentation=[RING]),
        build_coco_files(segmentation=[], bbox=BOX),
        build_coco_files(bbox=BOX, image_id="7", category_id="1"),
        build_coco_files(
            segmentation={"size": [64, 64], "counts": [325, *[10, 54] * 19, 10, 2545]}
        ),
        {"lot/images/x.json": LABELME | {"imagePath": "C:\\old\\name.jpg"}},
        {"notes/y.json": LABELME | {"imagePath": "..\\LOT\\images\\x.jpg"}},
        {
            "lot/labels/x.txt": "1 " + " ".join(str(index / 64) for index in RING),
            "data.yaml": "names: [no, pit]",
        },
        {
            "lot/labels/x.txt": f"0 {15 / 64} {10 / 64} {20 / 64} {10 / 64}\r\n",
            "classes.txt": "pit\n",
        },
        {"Annotations/x.xml": VOC},
    ],
)
def test_import_annotation_overrides_directory_label(sqlite_client, annotation):
    report, images = import_files(sqlite_client, {"lot/images/x.jpg": JPEG} | annotation)
    assert [line["outcome"] for line in report.values()] == ["added"]
    assert list_regions(images["lot/images/x.jpg"]) == [("pit", BOX)]


def test_import_coco_annotation_of_unlisted_image_is_reported(sqlite_client):
    report, _ = import_files(
        sqlite_client, {"x.jpg": JPEG} | build_coco_files(bbox=BOX, image_id=8)
    )
    assert report["annotations/all.json: image 8"]["outcome"] == "failed"


@pytest.mark.parametrize("label", [None, " "])
def test_import_labelme_unnamed_shape_has_no_label(sqlite_client, label):
    content = {"shapes": [LABELME["shapes"][0] | {"label": label}]}
    assert list_regions(
        import_files(sqlite_client, {"x.jpg": JPEG, "x.json": content})[1]["x.jpg"]
    ) == [(None, BOX)]


def test_import_labelme_with_image_data_uses_embedded_image(sqlite_client):
    content = LABELME | {
        "imagePath": "missing.png",
        "imageData": base64.b64encode(encode_png(PHOTO)).decode(),
    }
    assert list_regions(import_files(sqlite_client, {"x.json": content})[1]["x.json"]) == [
        ("pit", BOX)
    ]


def test_import_invalid_annotation_skips_its_image(sqlite_client):
    files = {"a.jpg": JPEG, "a.txt": "0 30 30 9 9", "b.jpg": JPEG, "b.json": "{", "c.jpg": JPEG}
    report, images = import_files(sqlite_client, files)
    assert list(images) == ["c.jpg"]
    assert "Line 1" in report["a.txt"]["detail"]
    assert "not JSON" in report["b.json"]["detail"]


GRANT = """<?xml version="1.0"?><!DOCTYPE us-patent-grant SYSTEM "absent.dtd" [ ]>
<us-patent-grant><us-bibliographic-data-grant>
<publication-reference><document-id><country>US</country><doc-number>D0999001</doc-number>
<kind>S1</kind><date>20211228</date></document-id></publication-reference>
<application-reference><document-id><date>20190927</date></document-id></application-reference>
<priority-claims><priority-claim><date>20190300</date></priority-claim></priority-claims>
<classification-locarno><main-classification>0505</main-classification></classification-locarno>
<classification-national><main-classification>D 5 46</main-classification></classification-national>
<invention-title>Gear <i>wheel</i></invention-title></us-bibliographic-data-grant>
<drawings><figure num="00001"><img file="S-D00001.TIF"/></figure></drawings>
<description><description-of-drawings><p><figref>FIG. 1</figref> is a front view.</p>
<p>Broken lines are not claimed.</p></description-of-drawings></description></us-patent-grant>"""


def test_import_uspto_week_then_document_table_merges_metadata(sqlite_client):
    gear = generate_drawing("gear", 1, 400)
    grant = create_zip({"S/S.XML": GRANT, "S/S-D00001.TIF": encode_pages(gear)})
    files = {"DESIGN/S.ZIP": grant, "US 8963494 B2.pdf": encode_pages(gear, format="PDF")}
    image = import_files(sqlite_client, files, create_tar)[1]["S-D00001"]
    assert image["document"] == "USD0999001"
    assert image["label"] is None
    assert get_profile(sqlite_client) == "drawings"
    assert image["metadata"] == {
        "number": "USD0999001",
        "kind_code": "S1",
        "title": "Gear wheel",
        "date": "2021-12-28",
        "first_publication_date": "2021-12-28",
        "filing_date": "2019-09-27",
        "priority_date": "2019-03-01",
        "class": ["D5-46"],
        "locarno": "05-05",
        "captions": ["FIG. 1 is a front view."],
        "sheet": 1,
    }
    table = """Patent;Family;Class
    "US D999,001 S1";7;
    us8963494;7;H02J 7/00
    us8963494;7;B60L
    EP1234567;8;"""
    report, images = import_files(sqlite_client, {"families.csv": table}, entry="families.csv")
    assert images["US 8963494 B2.pdf"]["metadata"] == {"family": 7, "class": ["H02J 7/00", "B60L"]}
    assert report["EP1234567"]["outcome"] == "failed"
    assert sqlite_client.search_ids(image=gear, filter={"family": 7, "class": {"under": "D5"}}) == [
        "S-D00001"
    ]


APPLICATION = """<?xml version="1.0"?><!DOCTYPE us-patent-application SYSTEM "v40.dtd" [ ]>
<us-patent-application><us-bibliographic-data-application>
<publication-reference><document-id><country>US</country><doc-number>20050999001</doc-number>
</document-id></publication-reference>
<classification-ipc><main-classification>F16H055/17</main-classification></classification-ipc>
<classification-national><main-classification>074457000</main-classification>
<further-classification>074459500</further-classification></classification-national>
<invention-title>A 3&deg; gear</invention-title>
<us-related-documents><division><relation><parent-doc>
<parent-pct-document><document-id><date>20010203</date></document-id></parent-pct-document>
</parent-doc></relation></division></us-related-documents>
<assignees><assignee><last-name>Last</last-name><first-name>First</first-name></assignee></assignees>
</us-bibliographic-data-application>
<drawings><figure num="00001"><img file="A-D00001.TIF"/></figure></drawings>
<description><heading>Brief description of the drawings</heading>
<p><figref>FIG. 1</figref> is it.</p>
<heading>Details</heading><p><figref>FIG. 1</figref> obeys <img file="A-M00001.TIF"/></p>
</description></us-patent-application>"""


def test_import_uspto_2005_application_ignores_formula_images(sqlite_client):
    sheet = encode_pages(generate_drawing("gear", 1, 400))
    files = {"A.XML": APPLICATION, "A-D00001.TIF": sheet, "A-M00001.TIF": sheet}
    files["documents.csv"] = "document,family\nUS2005999001A1,7"  # as the EPO spells it
    report, images = import_files(sqlite_client, files)
    assert list(images) == ["A-D00001"]
    assert report["A-M00001.TIF"]["outcome"] == "ignored"
    assert images["A-D00001"]["metadata"] == {
        "number": "US20050999001",
        "title": "A 3° gear",
        "priority_date": "2001-02-03",
        "class": ["74-457", "74-459.5"],
        "ipc": ["F16H 55/17"],
        "assignee": ["First Last"],
        "captions": ["FIG. 1 is it."],
        "sheet": 1,
        "family": 7,
    }


def test_import_uspto_weekly_full_text_fails_with_hint(sqlite_client):
    report, _ = import_files(sqlite_client, {"ipg211228.xml": f"{GRANT}\n{GRANT}", "a.png": MASK})
    assert "with their drawings" in report["ipg211228.xml"]["detail"]


def test_import_xml_with_entity_declaration_fails(sqlite_client):
    grant_with_entity = GRANT.replace("[ ]", '[<!ENTITY e "text">]')
    report, _ = import_files(sqlite_client, {"S.XML": grant_with_entity, "a.png": MASK})
    assert "not read" in report["S.XML"]["detail"]


CLEAN_TABLE = "file,label,date,width\na.png,Größe,2021-12-28,1.5\nb.png,pit,2020-01-05,2\n"


@pytest.mark.parametrize(
    "table",
    [
        CLEAN_TABLE,
        CLEAN_TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN_TABLE.replace(",", "\t").encode("utf-16"),
        "sep=;\nLine 3;;;\n\nFile ;LABEL;Date;Width\n;;;\n"
        "A.PNG;Größe;28.12.2021;1,5\n.\\b.png;pit;05.01.2020;2\n".encode("cp1252"),
        'file,label,date,width,\n"a.png", Größe ,12/28/2021,1.50,\nC:\\x\\b.png,pit,1/5/2020,2.0,',
        "filename|label|date|width\na.png|Größe|28 Dec 2021|1.5\nb.png|pit|January 5, 2020|2",
        '{"file": "a.png", "label": "Größe", "date": "20211228", "width": 1.5}\n\n'
        '{"file": "b.png", "label": "pit", "metadata": {"date": "2020-01-05", "width": 2}}',
    ],
)
def test_import_manifest_spreadsheet_variant_gives_same_values(sqlite_client, table):
    _, images = import_files(sqlite_client, {"manifest.csv": table, "a.png": MASK, "b.png": MASK})
    assert {id: (image["label"], image["metadata"]) for id, image in images.items()} == {
        "a.png": ("Größe", {"date": "2021-12-28", "width": 1.5}),
        "b.png": ("pit", {"date": "2020-01-05", "width": 2}),
    }


def test_decode_text_valid_utf8_is_unchanged():
    table = """file,label,document,date,width,count,ok
a.png,扮程郎粳扮,coil-7,2021-12-28,1.5,1200,true
b.png,pit mark,coil-8,2020-01-05,2.25,3,false
"""
    assert decode_text(table.encode()).text == table


@pytest.mark.parametrize("row", ["1.200;1,5", "1,200;1.5", "1 200;1,5"])
def test_import_manifest_decimal_column_disambiguates_thousands(sqlite_client, row):
    _, images = import_files(
        sqlite_client, {"manifest.csv": f"file;count;width\na.png;{row}", "a.png": MASK}
    )
    assert images["a.png"]["metadata"] == {"count": 1200, "width": 1.5}


def test_import_manifest_ambiguous_date_requires_dates_option(sqlite_client):
    files = {"manifest.csv": "file,date\na.png,01/02/2024", "a.png": MASK}
    problem = assert_status(
        sqlite_client.send_form("/v1/collections/c/imports", archive=create_zip(files)), 422
    )
    assert "could be 2024-02-01 or 2024-01-02" in problem["detail"]
    assert import_files(sqlite_client, files, dates="dmy")[1]["a.png"]["metadata"] == {
        "date": "2024-02-01"
    }


def test_import_manifest_overflowing_time_is_refused(sqlite_client):
    files = {"manifest.csv": f"file,date\na.png,2021-12-28T10:{'9' * 40}", "a.png": MASK}
    problem = assert_status(
        sqlite_client.send_form("/v1/collections/c/imports", archive=create_zip(files)), 422
    )
    assert "is not a date" in problem["detail"]


def test_import_route_oversized_field_is_refused(sqlite_client):
    fields = {"archive": create_zip({"a.png": MASK}), "entry": "x" * 70_000}
    assert (
        assert_status(sqlite_client.send_form("/v1/collections/c/imports", **fields), 422)["code"]
        == "invalid-form"
    )


def test_import_later_manifest_overwrites_only_with_replace(sqlite_client):
    import_files(sqlite_client, {"a.png": MASK})
    for label, options, outcome, stored in (
        ("first", {}, "updated", "first"),
        ("second", {}, "failed", "first"),
        ("second", {"replace": True}, "updated", "second"),
    ):
        report, images = import_files(
            sqlite_client, {"a.png": MASK, "manifest.csv": f"file,label\na.png,{label}"}, **options
        )
        assert report["a.png"]["outcome"] == outcome
        assert images["a.png"]["label"] == stored
