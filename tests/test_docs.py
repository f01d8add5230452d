"""The generated reference is current, and every link of the manual resolves."""

import re
from pathlib import Path

import pytest

from tests.clients import assert_status
from tools.generate_reference import REFERENCE_DIRECTORY, generate_pages
from tools.reference.error_codes import CodeUse, find_code_uses

REPOSITORY_ROOT = Path(__file__).parents[1]
PAGES = sorted([*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/**/*.md")])


def read_prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def list_anchors(page):
    """The anchors that GitHub derives from the headings."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_links(page):
    """Each relative link, as its text, its target file and its anchor."""
    for link in re.findall(r"\]\((?!https?://)([^)]+)\)", read_prose(page)):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


def find_broken_links(page):
    return [
        link
        for link, target, anchor in list_links(page)
        if not target.exists() or (anchor and anchor not in list_anchors(target))
    ]


def test_reference_matches_code():
    stored_pages = {path.name: path.read_text("utf-8") for path in REFERENCE_DIRECTORY.iterdir()}
    generated_pages = generate_pages()
    assert stored_pages.keys() == generated_pages.keys()
    stale_names = [name for name, text in generated_pages.items() if text != stored_pages[name]]
    assert not stale_names, "run `make docs`"


def test_reference_lists_every_served_route(sqlite_client):
    paths = assert_status(sqlite_client.get("/openapi.json"))["paths"]
    expected = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    text = (REFERENCE_DIRECTORY / "http.md").read_text("utf-8")
    assert set(re.findall(r"^## ([A-Z]+ /.*)", text, re.MULTILINE)) == expected


def test_find_code_uses_resolves_messages_and_statuses():
    source = """
def load(name):
    message = f"There is no {name}."
    raise NotFoundError("no-such-image", message, "Add it.")

def check(message):
    raise EmptyMaskError(message, "Draw one.")

WARNING = {"code": "undated", "detail": "No date."}
"""
    assert list(find_code_uses(source)) == [
        CodeUse("no-such-image", "There is no …. Add it.", "404"),
        CodeUse("empty-mask", "… Draw one.", "422"),
        CodeUse("undated", "No date.", is_warning=True),
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY_ROOT)))
def test_page_links_resolve(page):
    assert find_broken_links(page) == []


def test_find_broken_links_reports_missing_file_and_anchor(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `k` option\n[a](#the-k-option) [b](page.md#other) [c](absent.md)\n")
    assert find_broken_links(page) == ["page.md#other", "absent.md"]


def test_readme_links_to_every_page():
    readme = REPOSITORY_ROOT / "README.md"
    targets = {target for _, target, _ in list_links(readme)}
    assert [page for page in PAGES if page != readme and page.resolve() not in targets] == []


def test_architecture_map_names_existing_paths():
    text = (REPOSITORY_ROOT / "docs/architecture.md").read_text("utf-8")
    paths = re.findall(r"`(\w+/[\w/.]*)`", text)
    roots = [REPOSITORY_ROOT, REPOSITORY_ROOT / "app/shapeseek"]
    assert paths
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []
