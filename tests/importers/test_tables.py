"""Column types, box rows and document rows of manifests."""

from datetime import date

import pytest

from shapeseek.core.errors import InvalidInputError
from tests.images import draw_block
from tests.importers.file_trees import discover_files, get_details, import_files, list_regions

IMAGE = draw_block(9, 9)
BOX_HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"


def discover_table(directory, table, **options):
    return discover_files(directory, {"a.png": IMAGE, "manifest.csv": table}, **options)


def read_cell(directory, heading, text, **options):
    [item] = discover_table(directory, f"file;{heading}\na.png;{text}", **options).items
    return item.metadata[heading]


@pytest.mark.parametrize(
    ("heading", "text", "options", "expected"),
    [
        ("date", "01.02.2024", {"dates": "mdy"}, "2024-01-02"),
        ("date", "01.02.2024", {"dates": "dmy"}, "2024-02-01"),
        ("date", "01.02.2024", {}, "2024-02-01"),
        ("date", "12.28.2021", {}, "2021-12-28"),
        ("date", "1/15/65", {}, "1965-01-15"),
        ("date", "15-Jan-65", {}, "1965-01-15"),
        ("date", "1/15/21 10:30", {}, "2021-01-15T10:30:00"),
        ("filingdate", "20211228", {}, "2021-12-28"),
        ("candidate", "45000", {}, 45000),
        ("validate", "20240101", {}, 20240101),
        ("date_code", "24015", {}, 24015),
        ("width", "1.200", {"decimal": "point"}, 1.2),
        ("width", "1.200", {"decimal": "comma"}, 1200),
        ("width", "0.200", {}, 0.2),
        ("note", "left\xa0edge", {}, "left edge"),
        ("coating", "none", {}, "none"),
    ],
)
def test_manifest_cell_is_typed(tmp_path, heading, text, options, expected):
    assert read_cell(tmp_path, heading, text, **options) == expected


@pytest.mark.parametrize("text", ["1.200", "1,200"])
def test_manifest_with_ambiguous_number_is_refused(tmp_path, text):
    with pytest.raises(InvalidInputError, match=r"could be 1\.2 or 1200.*--decimal"):
        read_cell(tmp_path, "width", text)


def test_manifest_with_two_digit_year_in_near_future_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="four digits"):
        read_cell(tmp_path, "expiry_date", f"1/15/{(date.today().year + 5) % 100:02}")


def test_manifest_with_row_of_units_keeps_numeric_columns(tmp_path):
    [item] = discover_table(tmp_path, "file,width\n,mm\na.png,1.5").items
    assert item.metadata == {"width": 1.5}


def test_manifest_with_one_word_in_numeric_column_warns(tmp_path):
    plan = discover_table(tmp_path, "file,id,width\na.png,1,1.5\na.png,2,2\na.png,3,about 3")
    assert "'about 3' is not a number" in get_details(plan, "warning")["manifest.csv"]


def test_manifest_that_is_a_json_array_is_refused_by_name(tmp_path):
    with pytest.raises(InvalidInputError, match="one JSON array"):
        discover_table(tmp_path, '[\n  {"file": "a.png"}\n]')


def test_manifest_notes_give_column_types_and_date_order(tmp_path):
    plan = discover_table(tmp_path, "file,date,lot\na.png,01.02.2024,x")
    assert "date: date ('01.02.2024' is 2024-02-01); lot: text" in plan.notes[-1]


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("labels.csv", BOX_HEADER + "a.png,64,64,scratch,10,20,40,30\na.png,64,64,pit,8,40,16,56"),
        (
            "_annotations.csv",
            BOX_HEADER + "a.png,64,64,scratch,10,20,40,30\na.png,64,64,pit,8,40,16,56",
        ),
        ("labels.csv", "file;label;X1;Y1;X2;Y2\na.png;scratch;10,0;20;40;30\na.png;pit;8;40;16;56"),
        (
            "labels.csv",
            "file,label,bbox_x,bbox_y,bbox_width,bbox_height\n"
            "a.png,scratch,10,20,30,10\na.png,pit,8,40,8,16",
        ),
        (
            "labels.csv",
            "file,label,x_min,y_min,x_max,y_max\n"
            "a.png,scratch,0.15625,0.3125,0.625,0.46875\na.png,pit,0.125,0.625,0.25,0.875",
        ),
    ],
)
def test_manifest_with_box_rows_gives_one_region_for_each_row(sqlite_client, name, table):
    image = import_files(sqlite_client, {"a.png": IMAGE, name: table})[1]["a.png"]
    assert list_regions(image) == [
        ("scratch", [10, 20, 30, 10]),
        ("pit", [8, 40, 8, 16]),
    ]


@pytest.mark.parametrize("box", ["10,20,5,30", "10,20,,30", "10,20,x,30"])
def test_manifest_with_invalid_box_row_skips_the_image(tmp_path, box):
    plan = discover_table(tmp_path, f"{BOX_HEADER}a.png,64,64,pit,{box}\na.png,64,64,pit,1,1,9,9")
    assert plan.items == []
    assert "xmin" in get_details(plan, "failed")["manifest.csv line 2"]


def test_manifest_with_unknown_box_convention_warns(tmp_path):
    plan = discover_table(tmp_path, "file,x,y,w,h\na.png,1,2,3,4")
    assert "not read as a box" in get_details(plan, "warning")["manifest.csv"]


def test_manifest_with_conflicting_rows_for_one_image_fails_it(tmp_path):
    plan = discover_table(tmp_path, "file,label\na.png,pit\na.png,dent")
    assert plan.items == []
    assert "different values" in get_details(plan, "failed")["a.png"]


def test_document_rows_without_country_code_match_only_us_documents(sqlite_client):
    documents = "USD0668832", "US08833823", "EP3000000"
    files = {f"{document}/a.png": IMAGE for document in documents}
    files["documents.csv"] = "patent_number,family\nD668832,1\n8833823,2\n3000000,3"
    report, images = import_files(sqlite_client, files, profile="shapes")
    assert [images[f"{id}/a.png"]["metadata"].get("family") for id in documents] == [1, 2, None]
    assert "Add the country code" in report["3000000"]["detail"]
