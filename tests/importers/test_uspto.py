"""Dates and classes from each generation of USPTO package."""

import pytest

from shapeseek.core.errors import InvalidInputError
from shapeseek.core.types import MAX_METADATA_BYTES, encode_json
from shapeseek.imaging.synthetic import generate_drawing
from shapeseek.importers.import_plan import ImportPlan
from shapeseek.importers.parsing import parse_xml
from shapeseek.importers.uspto import is_legacy_package, read_legacy_package, read_xml_package
from tests.images import encode_pages
from tests.importers.file_trees import import_files


class FlatTree:
    """A tree in which every referenced file exists."""

    def find(self, reference, referrer):
        return reference


GRANT = """<us-patent-grant><us-bibliographic-data-grant>
<publication-reference><document-id><country>US</country><doc-number>09999001</doc-number>
<date>20150106</date></document-id></publication-reference>{}
</us-bibliographic-data-grant></us-patent-grant>"""

SGML_GRANT = """<!DOCTYPE PATDOC PUBLIC "-//USPTO//DTD ST.32 US PATENT GRANT V2.4 2000-09-20//EN" [
<!ENTITY G-D00001.TIF SYSTEM "G-D00001.TIF" NDATA TIF>
<!ENTITY G-M00001.TIF SYSTEM "G-M00001.TIF" NDATA TIF>
]>
<PATDOC DTD="2.4"><SDOBI>
<B100><B110><DNUM><PDAT>06999001</PDAT></DNUM></B110><B130><PDAT>B1</PDAT></B130>
<B140><DATE><PDAT>20010612</PDAT></DATE></B140></B100>
<B200><B220><DATE><PDAT>19991005</PDAT></DATE></B220><B221US></B200>
<B300><B320><DATE><PDAT>19970408</PDAT></DATE></B320></B300>
<B500><B510><B511><PDAT>F16H 5517</PDAT></B511><B512><PDAT>F16H  106</PDAT></B512></B510>
<B520><B521><PDAT> 74457</PDAT></B521></B520>
<B540><STEXT><PDAT>A 3&deg; gear</PDAT></STEXT></B540>
<B560><B561><PCIT><DOC><DATE><PDAT>19500100</PDAT></DATE></DOC></PCIT><CITED-BY-EXAMINER></B561></B560>
<B590><B596><PDAT>2</PDAT></B596><B597US></B590></B500>
<B700><B730><B731><NAM><ONM><STEXT><PDAT>Gears &amp; Co</PDAT></STEXT></ONM></NAM></B731>
</B730></B700>
<B800><B870><B871><DOC><DATE><PDAT>19981015</PDAT></DATE></DOC></B871></B870></B800></SDOBI>
<SDODE><DRWDESC><BTEXT><PARA><PTEXT><PDAT>FIG. 1 is a gear.</PDAT></PTEXT></PARA></BTEXT></DRWDESC>
<DETDESC><PDAT>&agr; is</PDAT><MATH-US><EMI ID="EMI-M00001" FILE="G-M00001.TIF"></MATH-US></DETDESC>
</SDODE><SDODR><EMI ID="EMI-D00000" FILE="G-D00000.TIF"><EMI ID="EMI-D00001" FILE="G-D00001.TIF">
</SDODR></PATDOC>"""

APPLICATION = """<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE patent-application-publication SYSTEM "pap-v16-2002-01-01.dtd" [
<!ENTITY A-D00001.TIF SYSTEM "A-D00001.TIF" NDATA TIF>
]>
<patent-application-publication><subdoc-bibliographic-information>
<document-id><doc-number>20020999001</doc-number><kind-code>A1</kind-code>
<document-date>20020314</document-date></document-id>
<domestic-filing-data><filing-date>20010629</filing-date></domestic-filing-data>
<foreign-priority-data><filing-date>20000701</filing-date></foreign-priority-data>
<technical-information><classification-ipc><ipc>F16H055/17</ipc></classification-ipc>
<classification-us><uspc><class>074</class><subclass>459500</subclass></uspc></classification-us>
<title-of-invention> Gear
</title-of-invention></technical-information></subdoc-bibliographic-information>
<subdoc-description><table><title/></table>
<math-cwu><image file="A-M00001.TIF"/></math-cwu></subdoc-description>
<subdoc-drawings><figure><image file="A-D00001.TIF"/></figure></subdoc-drawings>
</patent-application-publication>"""


def read_legacy(text):
    plan = ImportPlan()
    assert is_legacy_package(text.encode())
    read_legacy_package(FlatTree(), "package.xml", text.encode(), plan)
    return plan


@pytest.mark.parametrize(
    "path",
    [
        "us-related-documents/related-publication/document-id",
        "pct-or-regional-publishing-data/document-id",
        "hague-agreement-data/international-registration-publication-date",
    ],
)
def test_read_xml_package_earlier_publication_sets_first_publication_date(path):
    markup = "<date>20090813</date>"
    for tag in reversed(path.split("/")):
        markup = f"<{tag}>{markup}</{tag}>"
    plan = ImportPlan()
    read_xml_package(FlatTree(), "grant.xml", parse_xml(GRANT.format(markup).encode()), plan)
    metadata = plan.documents["US09999001"]
    assert metadata["first_publication_date"] == "2009-08-13"
    assert metadata["date"] == "2015-01-06"


def test_read_legacy_package_sgml_grant_has_metadata():
    assert read_legacy(SGML_GRANT).documents["US06999001"] == {
        "number": "US06999001",
        "kind_code": "B1",
        "title": "A 3° gear",
        "date": "2001-06-12",
        "first_publication_date": "1998-10-15",
        "filing_date": "1999-10-05",
        "priority_date": "1997-04-08",
        "class": ["74-457"],
        "ipc": ["F16H 55/17", "F16H 1/06"],
        "assignee": ["Gears & Co"],
        "figures": 2,
        "captions": ["FIG. 1 is a gear."],
    }


def test_read_legacy_package_design_grant_has_locarno_class():
    design = SGML_GRANT.replace("06999001", "D0999001").replace("F16H 5517", "1402")
    metadata = read_legacy(design).documents["USD0999001"]
    assert metadata["locarno"] == "14-02"
    assert "ipc" not in metadata


def test_read_legacy_package_application_has_metadata():
    assert read_legacy(APPLICATION).documents["US20020999001"] == {
        "number": "US20020999001",
        "kind_code": "A1",
        "title": "Gear",
        "date": "2002-03-14",
        "first_publication_date": "2002-03-14",
        "filing_date": "2001-06-29",
        "priority_date": "2000-07-01",
        "class": ["74-459.5"],
        "ipc": ["F16H 55/17"],
    }


@pytest.mark.parametrize(
    ("text", "expected_sheets", "formula"),
    [
        (SGML_GRANT, {"G-D00000": 0, "G-D00001": 1}, "G-M00001.TIF"),
        (APPLICATION, {"A-D00001": 1}, "A-M00001.TIF"),
    ],
    ids=["grant", "application"],
)
def test_read_legacy_package_formula_is_not_a_sheet(text, expected_sheets, formula):
    plan = read_legacy(text)
    assert {item.id: item.metadata["sheet"] for item in plan.items} == expected_sheets
    assert [(line.file, line.outcome) for line in plan.report_entries] == [(formula, "ignored")]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (SGML_GRANT[:-40], "truncated"),
        (SGML_GRANT * 2, "2 publications"),
        ("<PATDOC></PATDOC>", "no publication number"),
    ],
    ids=["truncated", "concatenated", "empty"],
)
def test_read_legacy_package_damaged_file_is_refused(text, expected_message):
    with pytest.raises(InvalidInputError, match=expected_message):
        read_legacy(text)


def test_import_sgml_package_stores_dated_sheets_only(sqlite_client):
    sheet = encode_pages(generate_drawing("gear", 1, 400))
    files = {"G/G.SGM": SGML_GRANT} | {f"G/G-{index}.TIF": sheet for index in ("D00001", "M00001")}
    _, images = import_files(sqlite_client, files)
    assert list(images) == ["G-D00001"]
    assert images["G-D00001"]["metadata"]["date"] == "2001-06-12"


def read_grant_metadata(markup):
    plan = ImportPlan()
    read_xml_package(FlatTree(), "grant.xml", parse_xml(GRANT.format(markup).encode()), plan)
    return plan.documents["US09999001"]


def format_citations(numbers):
    return "".join(
        f"<us-citation><patcit><document-id><country>US</country><doc-number>{number}</doc-number>"
        "</document-id></patcit></us-citation>"
        for number in numbers
    )


PERSON = "<addressbook><last-name>Lee</last-name><first-name>Ann</first-name></addressbook>"


def test_read_xml_package_has_parties_application_number_and_citations():
    metadata = read_grant_metadata(
        "<application-reference><document-id><doc-number>29740061</doc-number></document-id>"
        "</application-reference><us-parties><us-applicants><us-applicant><orgname>Acme</orgname>"
        f"</us-applicant></us-applicants><inventors><inventor>{PERSON}</inventor></inventors>"
        f"</us-parties>{format_citations(['D889214', '2013/0307475', 'D889214'])}"
    )
    assert metadata["inventor"] == ["Ann Lee"]
    assert metadata["applicant"] == ["Acme"]
    assert metadata["application_number"] == "29740061"
    assert metadata["citations"] == ["USD0889214", "US20130307475"]


def test_read_xml_package_applicant_inventor_is_inventor():
    applicant = f'<applicant app-type="applicant-inventor">{PERSON}</applicant>'
    metadata = read_grant_metadata(f"<parties><applicants>{applicant}</applicants></parties>")
    assert metadata["inventor"] == ["Ann Lee"]


def test_read_xml_package_many_citations_fit_metadata_limit():
    metadata = read_grant_metadata(format_citations(range(5_000_000, 5_006_000)))
    assert len(encode_json(metadata)) <= MAX_METADATA_BYTES
    assert len(metadata["citations"]) + metadata["omitted_citations"] == 6000


def test_read_legacy_package_grant_has_inventor_and_citation():
    text = SGML_GRANT.replace("<PCIT><DOC>", "<PCIT><DOC><DNUM><PDAT>D. 345678</PDAT></DNUM>")
    inventor = "<B721><FNM><PDAT>Ann</PDAT></FNM><SNM><PDAT>Lee</PDAT></SNM></B721>"
    metadata = read_legacy(text.replace("<B700>", f"<B700>{inventor}")).documents["US06999001"]
    assert metadata["inventor"] == ["Ann Lee"]
    assert metadata["citations"] == ["USD0345678"]
