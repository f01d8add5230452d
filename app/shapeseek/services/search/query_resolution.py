"""Resolving uploaded or stored examples to vectors. Uploads are never written anywhere."""

from collections.abc import Sequence
from dataclasses import replace

from shapeseek.core.errors import (
    InvalidInputError,
    ModelUnavailableError,
    NotFoundError,
)
from shapeseek.extraction.embedder import make_model_warning
from shapeseek.extraction.pipeline import (
    ExtractionOptions,
    FeatureExtractor,
    ImageInput,
    SkippedPage,
)
from shapeseek.features.descriptor import DescriptorSpec
from shapeseek.imaging.box import Box
from shapeseek.imaging.segmentation_options import SegmentationOptions
from shapeseek.profiles.descriptor_config import find_neural_spec, get_extraction_options
from shapeseek.ranking.query import QueryInput, QueryRegion, ResolvedQuery
from shapeseek.replies import ResponseWarning
from shapeseek.services.context.lookup import require_found
from shapeseek.services.context.originals import read_verified_source
from shapeseek.services.context.service_context import ServiceContext
from shapeseek.services.search.stored_queries import (
    PENDING_QUERY_WARNING,
    get_figure_label,
    load_query_regions,
    resolve_document,
)
from shapeseek.storage.repositories.collections import Collection
from shapeseek.storage.repositories.documents import find_document
from shapeseek.storage.repositories.images import ImageRecord, find_image, get_images_by_key
from shapeseek.storage.repositories.regions import find_region, list_image_regions

_SKIP_REASONS = {"text": "they hold text and no drawing", "blank": "they are blank"}


def extract_query_regions(
    extractor: FeatureExtractor,
    source: ImageInput,
    options: ExtractionOptions,
    specs: Sequence[DescriptorSpec],
) -> ResolvedQuery:
    """Return the regions of `source`, with a warning for the pages that were skipped."""
    if not options.splits_queries:
        segmentation = source.segmentation.model_copy(update={"split": False})
        source = replace(source, segmentation=segmentation)
    extraction = extractor.extract(source, options._replace(is_query=True), specs)
    query_regions = [
        QueryRegion(
            region.page,
            region.box,
            region.is_whole,
            region.vectors,
            region.kind,
            region.outline,
            figure=get_figure_label(region.metadata),
        )
        for region in extraction.regions
    ]
    return ResolvedQuery(
        query_regions, warnings=[*_build_skip_warnings(extraction.skipped), *extraction.warnings]
    )


def _build_skip_warnings(skipped: Sequence[SkippedPage]) -> list[ResponseWarning]:
    warnings: list[ResponseWarning] = []
    for reason, explanation in _SKIP_REASONS.items():
        if numbers := [str(page["page"]) for page in skipped if page["reason"] == reason]:
            detail = f"These query pages were not searched, because {explanation}: "
            warnings.append({"code": "skipped-pages", "detail": f"{detail}{', '.join(numbers)}."})
    return warnings


def resolve_query(
    service: ServiceContext,
    collection: Collection,
    example: QueryInput,
    specs: Sequence[DescriptorSpec],
    *,
    with_figures: bool = False,
) -> ResolvedQuery:
    """`with_figures` splits an uploaded sheet. A stored id names an image, region or document."""
    options = get_extraction_options(collection)
    if isinstance(example.source, bytes):
        source = ImageInput(example.source, example.mask, example.segmentation)
        if with_figures and not example.is_negative:
            options = options._replace(splits_queries=True)
        return replace(
            extract_query_regions(service.extractor, source, options, specs),
            is_negative=example.is_negative,
        )

    id = example.source
    page = example.segmentation.pages[0] if example.segmentation.pages else None
    with service.database.begin_snapshot_read() as connection:
        image = find_image(connection, collection.key, id)
        if image and image.document == id and image.pages > 1 and not example.selects_part:
            image = None  # a patent's file under the patent's id stands for the document
        if region := None if image else find_region(connection, collection.key, id):
            regions = [region]
            page = page or region.page
            resolved = ResolvedQuery([], example.is_negative, region_key=region.key)
            image = get_images_by_key(connection, [region.image_key])[0]
        elif document := None if image else find_document(connection, collection.key, id):
            return resolve_document(connection, document, example, specs)
        else:
            image = require_found(image, "image", id, collection)
            regions = list_image_regions(connection, [image.key])
            resolved = ResolvedQuery([], example.is_negative, image_key=image.key)
        regions = [region for region in regions if page in (None, region.page)]
        query_regions = load_query_regions(connection, regions, specs)
    resolved = replace(resolved, document=image.document)
    if example.mask or example.segmentation.box or example.segmentation.outlines:
        segmentation = example.segmentation.model_copy(update={"pages": [page] if page else None})
        source = ImageInput(read_verified_source(service, image).data, example.mask, segmentation)
        extracted = extract_query_regions(service.extractor, source, options, specs)
        query_regions = [region._replace(image_id=image.id) for region in extracted.regions]
        return replace(resolved, regions=query_regions, warnings=extracted.warnings)
    if not regions:
        hint = f"The image has {image.pages} pages, and GET on it lists their regions."
        raise InvalidInputError("no-such-page", f"{id!r} has no region on page {page}.", hint)
    resolved = replace(resolved, regions=query_regions)
    if neural_spec := find_neural_spec(specs):
        resolved = _embed_pending_regions(service, image, options, neural_spec, resolved)
    query_specs = [spec for spec in specs if spec.name == "sketch"]
    if example.is_negative or not query_specs:
        return resolved
    try:
        source = read_verified_source(service, image)
    except NotFoundError:
        if not all(_has_vectors(region, query_specs) for region in resolved.primary_regions):
            raise
        detail = (
            f"The original of {id!r} is missing or corrupt, so the search used its smaller stored "
            "sketch and may confirm fewer copies. Add the same file again to repair it."
        )
        return replace(
            resolved,
            warnings=[*resolved.warnings, {"code": "original-unavailable", "detail": detail}],
        )
    _replace_local_features(
        service.extractor, source, options, query_specs, resolved.primary_regions
    )
    return resolved


def _embed_pending_regions(
    service: ServiceContext,
    image: ImageRecord,
    options: ExtractionOptions,
    spec: DescriptorSpec,
    query: ResolvedQuery,
) -> ResolvedQuery:
    """Compute the embeddings that the stored `query` lacks, so that it ranks as it will later."""
    pending_regions = [region for region in query.regions if not _has_vectors(region, [spec])]
    if not pending_regions:
        return query
    try:
        service.extractor.embedder.require_model(spec)
        source = read_verified_source(service, image)
    except ModelUnavailableError as error:
        return replace(query, warnings=[make_model_warning(error)])
    except NotFoundError:
        return replace(query, warnings=[PENDING_QUERY_WARNING])
    pages = sorted({region.page for region in pending_regions})
    source = replace(source, segmentation=source.segmentation.model_copy(update={"pages": pages}))
    extracted = extract_query_regions(
        service.extractor, source, options._replace(splits_queries=True), [spec]
    )
    vectors = {(region.page, region.box): region.vectors for region in extracted.regions}
    for region in pending_regions:
        region.vectors.update(vectors.get((region.page, region.box), {}))
    if all(_has_vectors(region, [spec]) for region in pending_regions):
        return query
    return replace(query, warnings=[PENDING_QUERY_WARNING])


def _has_vectors(region: QueryRegion, specs: Sequence[DescriptorSpec]) -> bool:
    return all(region.vectors[spec.signature] for spec in specs)


def _replace_local_features(
    extractor: FeatureExtractor,
    source: ImageInput,
    options: ExtractionOptions,
    specs: Sequence[DescriptorSpec],
    query_regions: Sequence[QueryRegion],
) -> None:
    """Give stored `query_regions` the local features that an upload of `source` would have.

    A query has twice the keypoints and ridge points of a stored region, which verifies more copies.
    One figure among several has no stored local features, and is extracted by its box.
    """
    extracted: dict[tuple[int, Box], QueryRegion] = {}
    if pages := sorted(
        {query_region.page for query_region in query_regions if _has_vectors(query_region, specs)}
    ):
        page_source = replace(
            source, segmentation=source.segmentation.model_copy(update={"pages": pages})
        )
        uploaded = extract_query_regions(extractor, page_source, options, specs).regions
        extracted = {
            (query_region.page, query_region.box): query_region for query_region in uploaded
        }
    for query_region in query_regions:
        if not _has_vectors(query_region, specs):
            box_source = ImageInput(
                source.data,
                None,
                SegmentationOptions(pages=[query_region.page], box=query_region.box),
            )
            [figure] = extract_query_regions(extractor, box_source, options, specs).regions
            query_region.vectors.update(figure.vectors)
        elif counterpart := extracted.get((query_region.page, query_region.box)):
            query_region.vectors.update(counterpart.vectors)
