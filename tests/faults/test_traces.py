"""No byte of an unsaved query is written to disk."""

import numpy as np
import psutil

from shapeseek.imaging.synthetic import generate_defect, generate_drawing
from tests.clients import assert_status, build_form_parts
from tests.faults.servers import run_server
from tests.images import encode_image, encode_pages

COLLECTION_URL = "/v1/collections/c"
SECRET_TEXT = "not-yet-filed"
SECRET = SECRET_TEXT.encode()
IMAGE, MASK = generate_defect("pit", 7, 64)


def append_secret(file_bytes, padding_bytes=0):
    """Append `SECRET` after the end of the image data, where decoders ignore it."""
    return file_bytes + b"\n" + SECRET * (1 + padding_bytes // len(SECRET))


def generate_queries():
    """Yield the path, form fields and expected status of each request that stores nothing."""
    small_file = append_secret(encode_image(IMAGE, "BMP"))
    mask_file = append_secret(encode_image(MASK, "BMP"))
    enlarged_image = np.kron(IMAGE, np.ones((4, 4), np.uint8))
    large_file = append_secret(encode_image(enlarged_image, "BMP"), padding_bytes=12 * 2**20)
    pages = [generate_drawing("gear", 1, 200), generate_drawing("truss", 1, 200)]
    pdf_file = append_secret(encode_pages(*pages, format="PDF"))
    invalid_file = SECRET * 9

    for file, status in [
        (small_file, 200),
        (large_file, 200),
        (pdf_file, 200),
        (invalid_file, 415),
    ]:
        yield f"{COLLECTION_URL}/search", {"image": file}, status
        yield "/v1/search", {"image": file, "collection": "c"}, status
        yield f"{COLLECTION_URL}/classify", {"image": file}, status
        yield f"{COLLECTION_URL}/classify-batch", {"image": (small_file, file)}, 200
        yield "/v1/compare", {"image": (file, small_file)}, status
        yield "/v1/describe", {"image": file, "descriptor": "cch"}, status
        yield "/v1/preview", {"image": file}, status
    filtered_query = {"image": small_file, "mask": mask_file, "filter": {"id": SECRET_TEXT}}
    yield f"{COLLECTION_URL}/search", filtered_query, 200
    yield f"{COLLECTION_URL}/search?like={SECRET_TEXT}", {"k": 1}, 404


def send_queries(api):
    """Send each query, with the secret as the name of every uploaded file."""
    for path, fields, expected_status in generate_queries():
        parts = [
            (name, (SECRET_TEXT if file_name else None, content))
            for name, (file_name, content) in build_form_parts(**fields)
        ]
        assert_status(api.post(path, files=parts), expected_status)


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_query_that_is_not_saved_writes_nothing_to_disk(tmp_path):
    with run_server(tmp_path, log_level="info") as server, server.create_client() as api:
        api.create_collection("defects")
        for seed, label in enumerate(["pit", "crack"] * 2):
            image, mask = generate_defect(label, seed, 64)
            api.add(image, mask=mask, label=label)
        api.wait_until_idle()

        files_before = read_all_files(tmp_path)
        send_queries(api)
        files_after = read_all_files(tmp_path)

        assert "/v1/preview" in server.read_log()
        assert [path for path, content in files_after.items() if SECRET in content] == []
        # This detects derived data, such as vectors. SQLite's readers update the -shm file.
        changed_names = {
            path.name for path, content in files_after.items() if content != files_before.get(path)
        }
        assert changed_names <= {"log", "shapeseek.db-shm"}

        # The comparison cannot detect anonymous or deleted files, so make every file write fail.
        for process in server.list_processes():
            process.rlimit(psutil.RLIMIT_FSIZE, (0, 0))
        send_queries(api)
        assert_status(api.send_form(f"{COLLECTION_URL}/images", image=IMAGE), 503)
