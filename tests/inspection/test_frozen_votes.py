"""A frozen model's k-NN votes and classical check, after its examples are deleted."""

import pytest
import sqlalchemy as sa

from shapeseek.imaging.synthetic import generate_defect
from shapeseek.storage import tables
from tests.clients import assert_problem, assert_status
from tests.inspection.frames import URL, add_good_frames, change, classify, get_decision, make_frame

KINDS = "pit", "scratch"


def classify_queries(api):
    image, mask = generate_defect("pit", 90)
    verdicts = [
        classify(api, image, mask=mask),
        classify(api, image, mask=mask, descriptor="ccm1"),
        classify(api, image),
        classify(api, make_frame(0)),
    ]
    return [get_decision(verdict) for verdict in verdicts]


@pytest.mark.parametrize("has_masks", [True, False])
def test_frozen_votes_after_deletions_are_identical(start, database_url, has_masks):
    api = start(background=False, database_url=database_url)
    api.create_collection("defects")
    add_good_frames(api, range(2))
    for kind in KINDS:
        for seed in range(3):
            image, mask = generate_defect(kind, seed)
            fields = {"mask": mask} if has_masks else {}
            api.add(image, id=f"{kind}-{seed}", document=f"{kind}-{seed}", label=kind, **fields)
    change(api, frozen=True)
    expected = classify_queries(api)
    assert expected[-1][1] == "good"

    for path in ("images/pit-0", "documents/pit-1", "images/good-0", "images/good-1"):
        assert_status(api.delete(f"{URL}/{path}"), 204)
    assert_status(api.send_form(f"{URL}/images/pit-2", "PUT", image=make_frame(9)))
    assert classify_queries(api) == expected

    assert_problem(api.patch(URL, json={"good_label": "pit"}), 409, "frozen")
    change(api, frozen=False)
    with api.service.database.begin_read_committed() as connection:
        assert connection.execute(sa.select(tables.retained_vectors)).first() is None
