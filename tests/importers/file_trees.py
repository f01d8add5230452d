"""Helpers that write, archive and import trees of files."""

import io
import json
import tarfile
import zipfile

import numpy as np

from shapeseek.core.settings import Settings
from shapeseek.imaging.io.encode import encode_png
from shapeseek.importers.discovery import build_import_plan, open_local_tree
from shapeseek.importers.options import ImportOptions
from tests.clients import assert_status


def encode_content(content):
    if isinstance(content, np.ndarray):
        return encode_png(content)
    text = json.dumps(content) if isinstance(content, dict) else content
    return text.encode() if isinstance(text, str) else text


def create_zip(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, encode_content(content))
    return stream.getvalue()


def create_tar(files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data := encode_content(content))
            archive.addfile(info, io.BytesIO(data))
    return stream.getvalue()


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(encode_content(content))
    return directory


def import_files(api, files, pack=create_zip, **options):
    """Upload the files, and return the report by file and the collection's images by id."""
    job = assert_status(
        api.send_form("/v1/collections/c/imports", archive=pack(files), **options), 202
    )
    assert api.wait_for_job(job)["state"] == "done", api.wait_for_job(job)
    report = assert_status(api.get(f"/v1/jobs/{job['id']}/report"))["files"]
    images = assert_status(api.get("/v1/collections/c/images"))["images"]
    return {entry["file"]: entry for entry in report}, {image["id"]: image for image in images}


def discover_path(path, **options):
    with open_local_tree(path, Settings()) as (tree, single_file):
        return build_import_plan(tree, ImportOptions(**{"entry": single_file} | options))


def discover_files(directory, files, **options):
    """Write the files, and return the import plan of the directory."""
    return discover_path(write_files(directory, files), **options)


def get_details(plan, outcome):
    return {entry.file: entry.detail for entry in plan.report_entries if entry.outcome == outcome}


def list_regions(image):
    return [(region["label"], region["box"]) for region in image["regions"]]
