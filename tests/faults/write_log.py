"""Concurrent adds, replacements, deletes and searches, checked against a log of the writes."""

import itertools
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import httpx
import numpy as np

from shapeseek.imaging.io.encode import encode_png
from tests.clients import assert_status
from tests.faults.servers import get_rejection_code

COLLECTION_URL = "/v1/collections/c"
WRITER_COUNT = 3
IDS_PER_WRITER = 4
TIMEOUT_SECONDS = 60
SUCCESS_STATUSES = {"add": 201, "replace": 200, "delete": 204}
CONNECTION_LOST = "connections lost"
REJECTED_PREFIX = "rejected: "


def get_region_boxes(version):
    region_count = 1 + version % 3
    width = 5 + version % 23
    return [[2, 2 + 10 * index, width, 7] for index in range(region_count)]


def generate_files(version):
    """Return an image that is unique to `version`, and a mask of one to three components."""
    pixels = np.random.default_rng(version).integers(0, 256, (32, 32), np.uint8)
    mask = np.zeros_like(pixels)
    for x, y, width, height in get_region_boxes(version):
        mask[y : y + height, x : x + width] = 255
    return {"image": encode_png(pixels), "mask": encode_png(mask)}


def get_image_versions(regions, id_field):
    """Return the version of each image in `regions`, which must have all of its regions."""
    boxes_by_version = defaultdict(list)
    for region in regions:
        boxes_by_version[region[id_field], region["metadata"]["version"]].append(region["box"])
    versions = {}
    for (image_id, version), boxes in boxes_by_version.items():
        assert sorted(boxes) == get_region_boxes(version), f"{image_id} is partially stored"
        assert image_id not in versions, f"{image_id} is stored in two versions"
        versions[image_id] = version
    return versions


def search_all_regions(api):
    query = generate_files(0)
    return api.send_form(f"{COLLECTION_URL}/search", **query, group_by="region", k=1000)


class WriteLog:
    """The versions that were sent for each image id, in order, and the last acknowledged one.

    A version is a number, or None for an absent image. Each id has one writer.
    """

    def __init__(self, server):
        self._server = server
        self._rng = random.Random(9)
        self._version_counter = itertools.count(1)
        image_ids = [
            f"{writer_index}-{id_index}"
            for writer_index in range(WRITER_COUNT)
            for id_index in range(IDS_PER_WRITER)
        ]
        self._sent_versions = {image_id: [None] for image_id in image_ids}
        self._acknowledged_indexes = dict.fromkeys(image_ids, 0)  # into `_sent_versions`
        self._acknowledgements = threading.Semaphore(0)
        self._events = []
        with server.create_client() as api:
            api.create_collection("defects")

    def count_events(self):
        return Counter(sorted(self._events))

    def get_rejection_codes(self):
        rejections = [event for event in self._events if event.startswith(REJECTED_PREFIX)]
        return {event.removeprefix(REJECTED_PREFIX) for event in rejections}

    @contextmanager
    def run_traffic(self, *, until_failure=False):
        """Enter the block at a random time during the traffic, which stops when the block ends.

        Each thread stops at its first rejection or lost connection. With `until_failure`, the
        writers continue after the block until that happens.
        """
        self._acknowledgements = threading.Semaphore(0)
        stop_searcher = threading.Event()
        stop_writers = threading.Event()
        with ThreadPoolExecutor(WRITER_COUNT + 1) as executor:
            searcher = executor.submit(self._repeat_request, stop_searcher, self._send_search)
            writers = []
            for writer_index in range(WRITER_COUNT):
                rng = random.Random(self._rng.random())
                writer = executor.submit(
                    self._repeat_request, stop_writers, self._send_write, writer_index, rng
                )
                writers.append(writer)
            try:
                self._wait_random_interval()
                yield
                if until_failure:
                    running_writers = wait(writers, TIMEOUT_SECONDS).not_done
                    assert not running_writers, f"A writer had no failure in {TIMEOUT_SECONDS} s"
            finally:
                stop_writers.set()
                stop_searcher.set()
                for future in [searcher, *writers]:
                    future.result()

    def _wait_random_interval(self):
        """Return at a uniformly random phase of a write, whatever the speed of the machine."""
        start_time = time.monotonic()
        write_count = self._rng.randint(2, 14)
        for _ in range(write_count):
            is_acknowledged = self._acknowledgements.acquire(timeout=TIMEOUT_SECONDS)
            assert is_acknowledged, f"No write was acknowledged in {TIMEOUT_SECONDS} s"
        write_seconds = WRITER_COUNT * (time.monotonic() - start_time) / write_count
        time.sleep(self._rng.random() * write_seconds)

    def _repeat_request(self, stop_event, send_request, *arguments):
        """`send_request` returns a rejection code, or None on success."""
        with self._server.create_client() as api:
            while not stop_event.is_set():
                try:
                    rejection_code = send_request(api, *arguments)
                except httpx.TransportError:
                    self._events.append(CONNECTION_LOST)
                    return
                if rejection_code:
                    self._events.append(REJECTED_PREFIX + rejection_code)
                    return

    def _send_write(self, api, writer_index, rng):
        image_id = f"{writer_index}-{rng.randrange(IDS_PER_WRITER)}"
        image_url = f"{COLLECTION_URL}/images/{image_id}"
        sent_versions = self._sent_versions[image_id]
        operation = "add" if sent_versions[-1] is None else rng.choice(["replace", "delete"])
        if operation == "delete":
            sent_versions.append(None)
            response = api.delete(image_url)
        else:
            version = next(self._version_counter)
            fields = generate_files(version) | {"pieces": True, "metadata": {"version": version}}
            sent_versions.append(version)
            if operation == "add":
                response = api.send_form(f"{COLLECTION_URL}/images", id=image_id, **fields)
            else:
                response = api.send_form(image_url, "PUT", **fields)
        if rejection_code := get_rejection_code(response):
            return rejection_code
        assert_status(response, SUCCESS_STATUSES[operation])
        self._acknowledged_indexes[image_id] += 1
        self._events.append(f"acknowledged: {operation}")
        self._acknowledgements.release()
        return None

    def _send_search(self, api):
        indexes_before_search = dict(self._acknowledged_indexes)
        response = search_all_regions(api)
        if rejection_code := get_rejection_code(response):
            return rejection_code
        versions = get_image_versions(assert_status(response)["hits"], "id")
        for image_id, index in indexes_before_search.items():
            allowed_versions = self._sent_versions[image_id][index:]
            if len(allowed_versions) > 1:
                # After three conflicts with writes, a search omits the images that were replaced.
                allowed_versions.append(None)
            assert versions.get(image_id) in allowed_versions, (image_id, allowed_versions)
        self._events.append("searches checked")
        return None

    def verify_stored_state(self):
        """Assert that each acknowledged write is stored, and restart the log from that state.

        An unacknowledged write may or may not have been applied.
        """
        with self._server.create_client() as api:
            images = assert_status(api.get(f"{COLLECTION_URL}/images"))["images"]
            regions = [region for image in images for region in image["regions"]]
            stored_versions = get_image_versions(regions, "image")
            assert sorted(stored_versions) == sorted(image["id"] for image in images)
            hits = assert_status(search_all_regions(api))["hits"]
            assert get_image_versions(hits, "id") == stored_versions
            for image_id in self._sent_versions:
                self._verify_image(api, image_id, stored_versions.get(image_id))

    def _verify_image(self, api, image_id, version):
        allowed_versions = self._sent_versions[image_id][self._acknowledged_indexes[image_id] :]
        assert version in allowed_versions, (
            f"{image_id} has version {version}, expected one of {allowed_versions}"
        )
        if len(allowed_versions) > 1:
            outcome = "applied" if version == allowed_versions[-1] else "not applied"
            self._events.append(f"unacknowledged: {outcome}")
        if version is not None:
            expected_files = generate_files(version)
            original = api.get(f"{COLLECTION_URL}/originals/{image_id}").content
            assert original == expected_files["image"], f"The original of {image_id} differs"
            mask = api.get(f"{COLLECTION_URL}/masks/{image_id}").content
            assert mask == expected_files["mask"], f"The mask of {image_id} differs"
        self._sent_versions[image_id] = [version]
        self._acknowledged_indexes[image_id] = 0
