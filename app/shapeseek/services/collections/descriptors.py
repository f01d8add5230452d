"""Listing the descriptors, and computing an upload's vectors without storing anything."""

from typing import Any, NotRequired, TypedDict

from pydantic import Field

from shapeseek.core.errors import InvalidInputError
from shapeseek.core.types import CollectionName, Profile, RequestModel
from shapeseek.extraction.pipeline import ImageInput, SkippedPage
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.features.registry import DESCRIPTORS, get_descriptor_spec
from shapeseek.imaging.previews import encode_data_url
from shapeseek.profiles.descriptor_config import get_descriptor_config
from shapeseek.profiles.profile_config import get_profile_config
from shapeseek.services.context.neural_models import resolve_neural_spec
from shapeseek.services.context.service_context import ServiceContext


class DescribeOptions(RequestModel):
    descriptor: str
    """A name from GET /v1/descriptors."""
    params: dict[str, Any] = Field(default_factory=dict)
    """The descriptor's parameters, as JSON."""
    collection: CollectionName | None = None
    """Use this collection's profile, parameters and fitted state."""
    profile: Profile | None = None
    """How to segment the image. The default is `defects` with a mask, else the descriptor's."""
    picture: bool = False
    """Also return a visualization of the descriptor."""


class RegionVector(TypedDict):
    page: int
    box: list[int]
    kind: str
    vector: list[float]
    picture: NotRequired[str]  # a PNG, as a data URL


class DescribeResponse(TypedDict):
    regions: list[RegionVector]
    skipped: list[SkippedPage]


def list_descriptors() -> list[dict[str, Any]]:
    return [
        {
            "name": descriptor.name,
            "version": descriptor.version,
            "summary": descriptor.summary,
            "source": descriptor.source,
            "params": descriptor.params().model_dump(mode="json"),
            "length": DescriptorSpec(descriptor, descriptor.params()).length,
            "distance": "own" if descriptor.match else descriptor.metric,
            "fitted": descriptor.fit is not None,
            "turns": descriptor.min_rotation_degrees if descriptor.transform_vector else None,
            "picture": descriptor.visualize is not None,
            "sparse": descriptor.is_sparse,
        }
        for descriptor in DESCRIPTORS.values()
    ]


def compute_region_vectors(
    service: ServiceContext, source: ImageInput, options: DescribeOptions
) -> DescribeResponse:
    spec = get_descriptor_spec(options.descriptor, options.params).require_vector_descriptor()
    profile = spec.descriptor.profile
    if source.mask:
        profile = get_profile_config(profile).masked_input_profile or profile
    direction = True
    if options.collection:
        collection = service.get_collection(options.collection)
        profile = collection.profile
        direction = collection.settings["direction"]
        if stored_spec := get_descriptor_config(collection).current.get(spec.name):
            spec = get_descriptor_spec(spec.name, stored_spec.params.model_dump() | options.params)
        spec = service.model_cache.get_model(collection).apply_fitted_state(spec)
    if options.picture and not spec.descriptor.visualize:
        message = f"`picture` is true, but descriptor {spec.name} has no visualization."
        hint = "GET /v1/descriptors shows which descriptors have a `picture`."
        raise InvalidInputError("invalid-request", message, hint)
    extraction_options = get_profile_config(options.profile or profile).extraction._replace(
        direction=direction, visualize=options.picture
    )
    spec = resolve_neural_spec(service, options.profile or profile, spec)
    extraction = service.extractor.extract(source, extraction_options, [spec])
    regions: list[RegionVector] = [
        {
            "page": region.page,
            "box": list(region.box),
            "kind": region.kind,
            "vector": spec.expand(spec.encode(region.vectors[spec.signature])).tolist(),
        }
        for region in extraction.regions
    ]
    for response, region in zip(regions, extraction.regions, strict=True):
        if region.visualization:
            response["picture"] = encode_data_url(region.visualization)
    return {"regions": regions, "skipped": extraction.skipped}
