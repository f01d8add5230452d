"""Random request sequences, sent to two services on one database, match a reference model."""

from collections import Counter
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from shapeseek.imaging.io.encode import encode_png
from shapeseek.imaging.synthetic import generate_defect
from tests.clients import assert_status
from tests.faults import model
from tests.sizes import get_size, print_report

COLLECTION_URL = "/v1/collections/c"
IMAGE_BYTES = encode_png(generate_defect("stain", 0, 48)[0])
ANNOTATIONS = (
    model.Annotation((2, 2, 9, 9)),
    model.Annotation((14, 2, 20, 6), "pit"),
    model.Annotation((2, 14, 5, 24)),
    model.Annotation((14, 14, 15, 11), "crack"),
    model.Annotation((36, 30, 9, 9)),
)
UNMODELED_FIELDS = "page", "kind"

boxes = st.sampled_from([annotation.box for annotation in ANNOTATIONS])
annotation_lists = st.lists(st.sampled_from(ANNOTATIONS), min_size=1, max_size=3, unique=True)
image_ids = st.sampled_from(["a", "A", "lot 7/b.png", "ü?#'"])
document_ids = st.sampled_from(["d", "US 1/2"])
optional_document_ids = st.none() | document_ids
labels = st.sampled_from([None, "pit", "crack"])
metadata_objects = st.fixed_dictionaries(
    {}, optional={"n": st.integers(0, 2), "line": st.just("east")}
)
uploads = st.builds(
    model.Upload, annotation_lists.map(tuple), optional_document_ids, labels, metadata_objects
)
metadata_patches = st.dictionaries(st.sampled_from(["n", "line"]), st.none() | st.integers(0, 2))
region_patches = st.fixed_dictionaries({}, optional={"label": labels, "metadata": metadata_patches})
image_patches = st.fixed_dictionaries(
    {}, optional={"label": labels, "metadata": metadata_patches, "document": optional_document_ids}
)
positive_filters = st.one_of(
    st.fixed_dictionaries({}, optional={"label": labels, "document": optional_document_ids}),
    st.fixed_dictionaries({"id": image_ids}),
    # A filter on a field that no region has is rejected, unless it also matches a missing value.
    st.integers(0, 2).map(lambda minimum: {"or": [{"n": {"gte": minimum}}, {"n": None}]}),
)
filters = positive_filters | st.fixed_dictionaries({"not": positive_filters})
group_fields = st.sampled_from(["region", "image", "document"])
indexes = st.integers(0, 11)
requires_images = precondition(lambda self: self.model.images)


def build_url(resource, id):
    return f"{COLLECTION_URL}/{resource}/{quote(id)}"


def build_upload_fields(upload):
    outlines = [
        {name: value for name, value in annotation._asdict().items() if value}
        for annotation in upload.annotations
    ]
    attributes = {"document": upload.document, "label": upload.label, "metadata": upload.metadata}
    given_attributes = {name: value for name, value in attributes.items() if value}
    return {"image": IMAGE_BYTES, "outlines": outlines} | given_attributes


def to_model_record(response_item, id_field="id"):
    """Return the fields of an image, a region or a hit that the model has."""
    names = {"document", "label", "metadata", "box"} & response_item.keys()
    return {"id": response_item[id_field]} | {name: response_item[name] for name in names}


def get_group_key(record, group_by):
    if group_by == "region":
        return "region", record["id"], tuple(record["box"])
    if group_by == "document" and record["document"]:
        return "document", record["document"]
    return "image", record["id"]


def compute_min_distance(record, query_boxes):
    return min(model.compute_distance(box, record["box"]) for box in query_boxes)


def compute_group_distances(records, query_boxes, group_by):
    """Return the distance of each group's nearest region, in ascending order."""
    distances = {}
    for record in records:
        group_key = get_group_key(record, group_by)
        distance = compute_min_distance(record, query_boxes)
        distances[group_key] = min(distance, distances.get(group_key, distance))
    return sorted(distances.values())


class CollectionStateMachine(RuleBasedStateMachine):
    def __init__(self, api, other_api, event_counts):
        super().__init__()
        self.api = api
        self.other_api = other_api
        self.event_counts = event_counts
        self.model = model.Collection()
        self.region_ids = {}
        self.ranks_by_distance = False

    def assert_status_matches_model(self, response, model_operation, *arguments):
        try:
            expected_status = model_operation(*arguments)
        except model.RequestRejectedError as error:
            expected_status = error.status
        self.event_counts[f"{response.request.method} {expected_status}"] += 1
        assert_status(response, expected_status)

    def get_region_key(self, image_id, box):
        return image_id, self.model.images[image_id].annotations, tuple(box)

    def select_region(self, index):
        """Return the id of an image, one of its regions in the model, and that region's id."""
        regions = self.model.list_regions()
        image_id, region = regions[index % len(regions)]
        return image_id, region, self.region_ids[self.get_region_key(image_id, region.box)]

    @initialize(
        ranks_by_distance=st.booleans(),
        initial_uploads=st.dictionaries(image_ids, uploads, min_size=2),
    )
    def create_collection(self, ranks_by_distance, initial_uploads):
        options = {"descriptors": ["cch"]} if ranks_by_distance else {}
        self.api.create_collection("defects", **options)
        self.ranks_by_distance = ranks_by_distance
        self.event_counts["sequences"] += 1
        for image_id, upload in initial_uploads.items():
            self.add_image(image_id, upload)

    def teardown(self):
        self.api.delete(COLLECTION_URL)

    @rule()
    def switch_service(self):
        self.api, self.other_api = self.other_api, self.api

    @rule(image_id=image_ids, upload=uploads)
    def add_image(self, image_id, upload):
        fields = build_upload_fields(upload)
        response = self.api.send_form(f"{COLLECTION_URL}/images", id=image_id, **fields)
        self.assert_status_matches_model(response, self.model.add_image, image_id, upload)

    @rule(upload=uploads)
    def add_image_without_id(self, upload):
        duplicate_ids = self.model.find_duplicate_ids(upload)
        response = self.api.send_form(f"{COLLECTION_URL}/images", **build_upload_fields(upload))
        image_id = response.json().get("id")
        if duplicate_ids:
            assert image_id in duplicate_ids
        else:
            assert image_id not in self.model.images
        self.assert_status_matches_model(response, self.model.add_image, image_id, upload)

    @rule(image_id=image_ids, upload=uploads)
    def put_image(self, image_id, upload):
        url = build_url("images", image_id)
        response = self.api.send_form(url, "PUT", **build_upload_fields(upload))
        self.assert_status_matches_model(response, self.model.put_image, image_id, upload)

    @requires_images
    @rule(index=indexes, upload=uploads, uses_put=st.booleans())
    def upload_stored_content(self, index, upload, uses_put):
        """Random uploads rarely repeat stored content, so this rule always does."""
        image_id, _, _ = self.select_region(index)
        upload = upload._replace(annotations=self.model.images[image_id].annotations)
        if uses_put:
            self.put_image(image_id, upload)
        else:
            self.add_image(image_id, upload)

    @rule(image_id=image_ids, patch=image_patches)
    def patch_image(self, image_id, patch):
        response = self.api.patch(build_url("images", image_id), json=patch)
        self.assert_status_matches_model(response, self.model.patch_image, image_id, patch)

    @rule(image_id=image_ids)
    def delete_image(self, image_id):
        response = self.api.delete(build_url("images", image_id))
        self.assert_status_matches_model(response, self.model.delete_image, image_id)

    @requires_images
    @rule(index=indexes, patch=region_patches)
    def patch_region(self, index, patch):
        image_id, region, region_id = self.select_region(index)
        response = self.api.patch(build_url("regions", region_id), json=patch)
        self.assert_status_matches_model(response, self.model.patch_region, image_id, region, patch)

    @requires_images
    @rule(
        region_indexes=st.lists(indexes, min_size=1, max_size=3),
        label=labels,
        has_unknown_id=st.booleans(),
    )
    def relabel_regions(self, region_indexes, label, has_unknown_id):
        selections = [self.select_region(index) for index in region_indexes]
        region_ids = [region_id for _, _, region_id in selections]
        if has_unknown_id:
            region_ids.append("r-none")
        body = {"ids": region_ids, "label": label}
        response = self.api.patch(f"{COLLECTION_URL}/regions", json=body)
        if has_unknown_id:
            assert_status(response, 404)
            return
        assert_status(response)
        for image_id, region, _ in selections:
            self.model.patch_region(image_id, region, {"label": label})

    @requires_images
    @rule(index=indexes)
    def delete_region(self, index):
        image_id, region, region_id = self.select_region(index)
        response = self.api.delete(build_url("regions", region_id))
        self.assert_status_matches_model(response, self.model.delete_region, image_id, region)

    @rule(document_id=document_ids, metadata=metadata_patches, uses_put=st.booleans())
    def update_document(self, document_id, metadata, uses_put):
        method = "PUT" if uses_put else "PATCH"
        model_operation = self.model.put_document if uses_put else self.model.patch_document
        url = build_url("documents", document_id)
        response = self.api.request(method, url, json={"metadata": metadata})
        self.assert_status_matches_model(response, model_operation, document_id, metadata)

    @rule(document_id=document_ids)
    def delete_document(self, document_id):
        response = self.api.delete(build_url("documents", document_id))
        self.assert_status_matches_model(response, self.model.delete_document, document_id)

    @rule(
        query=boxes | image_ids,
        conditions=filters,
        group_by=group_fields,
        k=st.sampled_from([1, 2, 100]),
        offset=st.integers(0, 1),
    )
    def search_collection(self, query, conditions, group_by, k, offset):
        options = {"filter": conditions, "group_by": group_by, "k": k, "offset": offset}
        if isinstance(query, tuple):
            hits = self.api.search_hits(image=IMAGE_BYTES, box=list(query), **options)
            query_boxes = [query]
        elif query in self.model.images:
            hits = self.api.search_hits(like=query, **options)
            query_boxes = [region.box for region in self.model.images[query].regions]
        else:
            response = self.api.send_form(f"{COLLECTION_URL}/search", like=query, **options)
            assert_status(response, 404)
            return

        records = self.model.list_region_records(conditions)
        candidates = [record for record in records if record["id"] != query]
        group_distances = compute_group_distances(candidates, query_boxes, group_by)
        expected_distances = group_distances[offset : offset + k]
        for hit in hits:
            assert to_model_record(hit) in candidates
        assert len(hits) == len(expected_distances)
        assert len({get_group_key(hit, group_by) for hit in hits}) == len(hits)
        scores = [hit["score"] for hit in hits]
        assert scores == sorted(scores, reverse=True)
        if self.ranks_by_distance:
            true_distances = [compute_min_distance(hit, query_boxes) for hit in hits]
            assert true_distances == pytest.approx(expected_distances)
            reported_distances = [hit["distance"] for hit in hits]
            assert reported_distances == pytest.approx(expected_distances, abs=1e-6)
        self.event_counts["searches"] += 1

    @requires_images
    @rule(index=indexes, conditions=filters, group_by=group_fields)
    def search_by_stored_image(self, index, conditions, group_by):
        image_id, _, _ = self.select_region(index)
        self.search_collection(image_id, conditions, group_by, k=100, offset=0)

    @invariant()
    def assert_images_match_model(self):
        images = assert_status(self.api.get(f"{COLLECTION_URL}/images"))["images"]
        expected_images = [self.model.build_image_record(id) for id in self.model.images]
        assert [to_model_record(image) for image in images] == expected_images
        regions = [region for image in images for region in image["regions"]]
        expected_regions = self.model.list_region_records()
        assert [to_model_record(region, "image") for region in regions] == expected_regions
        for region in regions:
            region_key = self.get_region_key(region["image"], region["box"])
            first_id = self.region_ids.setdefault(region_key, region["id"])
            assert region["id"] == first_id
        self.event_counts["states compared"] += 1

    @invariant()
    def assert_documents_match_model(self):
        documents = assert_status(self.api.get(f"{COLLECTION_URL}/documents"))["documents"]
        assert [(item["id"], item["metadata"], item["images"]) for item in documents] == [
            (id, metadata, self.model.list_document_image_ids(id))
            for id, metadata in self.model.documents.items()
        ]

    @invariant()
    def assert_field_counts_match_model(self):
        """Listings are read from SQL, but filters and these counts use the in-memory index."""
        fields = assert_status(self.api.get(f"{COLLECTION_URL}/fields"))["fields"]
        counts = {
            (field["name"], entry["value"]): entry["count"]
            for field in fields
            if field["name"] not in UNMODELED_FIELDS
            for entry in field["values"]
        }
        expected_counts = Counter()
        for record in self.model.list_region_records():
            values = {"label": record["label"], "document": record["document"]} | record["metadata"]
            for name, value in values.items():
                if value is not None:
                    expected_counts[name, str(value)] += 1
        assert counts == expected_counts


def test_api_with_random_request_sequences_matches_reference_model(start, database_url):
    api = start(database_url=database_url)
    other_api = start(database_url=database_url, background=False)
    event_counts = Counter()
    run_state_machine_as_test(
        lambda: CollectionStateMachine(api, other_api, event_counts),
        settings=settings(
            max_examples=get_size(quick=8, full=100),
            stateful_step_count=30,
            phases=[Phase.generate],  # shrinking a sequence takes minutes
            suppress_health_check=list(HealthCheck),
        ),
    )
    print_report("Requests that matched the model", dict(sorted(event_counts.items())))
