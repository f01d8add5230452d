"""A data directory of every schema version must open with all its data, and be searchable.

`python -m tests.storage.test_formats` creates the archive of a new version. Never recreate the
archive of a released version.
"""

import hashlib
import json
import shutil
import tarfile
import tempfile
from pathlib import Path

import pytest

from shapeseek.imaging.synthetic import (
    DEFECT_CLASSES,
    DRAWING_GENERATORS,
    generate_defect,
    generate_drawing,
)
from shapeseek.services.admin.integrity_check import check_integrity
from shapeseek.storage.migration import SCHEMA_VERSION
from tests.clients import assert_status, build_command, run_command, start_server

ARCHIVE_DIRECTORY = Path(__file__).parent / "formats"
COLLECTION_NAMES = "defects", "drawings", "shapes"


def populate_collections(api):
    for name in COLLECTION_NAMES:
        api.create_collection(name, name)
    for index in range(14):
        fields = {"id": f"ü/{index}", "document": f"d{index // 2}", "metadata": {"n": [index, "é"]}}
        kind = DEFECT_CLASSES[index % 2]
        pixels, mask = generate_defect(kind, index)
        api.add(pixels[::2, ::2], "defects", mask=mask[::2, ::2], label=kind, **fields)
        if index < 3:
            api.add(
                generate_drawing(list(DRAWING_GENERATORS)[index], index, 400), "drawings", **fields
            )
            api.add(generate_defect(DEFECT_CLASSES[index], index)[1], "shapes", **fields)
    assert_status(
        api.put("/v1/collections/drawings/documents/d0", json={"metadata": {"date": "2001-02-03"}})
    )
    assert_status(api.delete("/v1/collections/defects/images/ü/13"), 204)
    for name in COLLECTION_NAMES:
        api.wait_until_idle(name)
    assert_status(api.patch("/v1/collections/defects", json={"frozen": True}))
    query = generate_drawing(next(iter(DRAWING_GENERATORS)), 0, 300)
    assert_status(
        api.send_form("/v1/collections/drawings/searches", image=query, notes="Kept."), 201
    )


def read_stored_data(api):
    """Return everything that users stored, as the API returns it, by path."""

    def read_path(path):
        def remove_links(json_object):
            return {name: value for name, value in json_object.items() if name != "links"}

        response = api.get(path)
        assert response.status_code == 200, response.text
        if "json" in response.headers["content-type"]:
            return response.json(object_hook=remove_links)
        return hashlib.sha256(response.content).hexdigest()

    [search] = read_path("/v1/searches")["searches"]
    paths = [
        "/v1/audit",
        *(f"/v1/searches/{search['id']}{suffix}" for suffix in ("", "/examples/0")),
    ]
    for base in (f"/v1/collections/{name}" for name in COLLECTION_NAMES):
        paths += [f"{base}/images", f"{base}/documents"]
        for image in read_path(f"{base}/images")["images"]:
            kinds = ["originals", "masks"] if image["has_mask"] else ["originals"]
            paths += [f"{base}/{kind}/{image['id']}" for kind in kinds]
    return {path: read_path(path) for path in paths}


def select_expected_fields(actual, expected):
    """Drop the fields of `actual` that `expected` lacks, since a later release may add some."""
    if isinstance(expected, dict):
        return {
            name: select_expected_fields(actual[name], value) for name, value in expected.items()
        }
    if isinstance(expected, list):
        return [select_expected_fields(*pair) for pair in zip(actual, expected, strict=True)]
    return actual


def test_current_schema_version_has_an_archive():
    assert (ARCHIVE_DIRECTORY / f"{SCHEMA_VERSION}.tar.xz").exists()


@pytest.mark.parametrize("archive", sorted(ARCHIVE_DIRECTORY.iterdir()), ids=lambda path: path.name)
def test_archived_data_directory_opens_with_all_data_and_is_searchable(archive, start, tmp_path):
    with tarfile.open(archive) as archive_file:
        archive_file.extractall(tmp_path, filter="data")
    key, expected = json.loads((tmp_path / "expected.json").read_text())
    api = start()
    assert api.get("/v1/collections").status_code == 401
    api.headers["Authorization"] = f"Bearer {key}"
    assert select_expected_fields(read_stored_data(api), expected) == expected
    for name in COLLECTION_NAMES:
        assert api.wait_until_idle(name)["frozen"] == (name == "defects")
        example = {"image": api.get(f"/v1/collections/{name}/originals/ü/1").content}
        if name == "defects":
            example["mask"] = api.get(f"/v1/collections/{name}/masks/ü/1").content
            classification = assert_status(
                api.send_form(f"/v1/collections/{name}/classify", **example)
            )
            assert classification["regions"][0]["label"] == DEFECT_CLASSES[1]
        assert api.search_ids(name, **example)[0] == "ü/1"
        api.add(generate_drawing("gear", 99, 200), name)
    assert not list(check_integrity(api.service, lambda *_: None))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        data = Path(directory, "data")
        key = run_command(
            "keys", "create", "tests", "--role", "admin", "--data", data
        ).stdout.strip()
        with start_server(build_command("serve", "--data", data)) as (_, api, _):
            api.headers["Authorization"] = f"Bearer {key}"
            populate_collections(api)
            Path(directory, "expected.json").write_text(json.dumps([key, read_stored_data(api)]))
        shutil.make_archive(str(ARCHIVE_DIRECTORY / SCHEMA_VERSION), "xztar", directory)
