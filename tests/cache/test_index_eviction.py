"""A search can still hold an older model while the indexes of a newer one are open."""

from dataclasses import replace

from shapeseek.ranking.factory import create_default_ranker
from tests.images import draw_block


def test_open_index_of_older_model_keeps_its_other_indexes(start):
    api = start(background=False)
    api.create_collection("shapes", descriptors=["cch"])
    api.add(draw_block(9, 9))
    service = api.service
    collection = service.get_collection("c")
    [spec] = create_default_ranker(
        service.model_cache.get_model(collection), collection
    ).index_specs
    older, newer = (
        [replace(spec, name=name, model_version=version) for name in ("first", "second")]
        for version in (1, 2)
    )
    with service.index_cache.acquire_for_read(collection, newer) as index:
        pass
    assert not index.can_serve(collection, older)
    for older_spec in older:
        index.open_index(service.database, collection, older_spec)
    assert index.can_serve(collection, older)
