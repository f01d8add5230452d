"""Classification routes."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response

from shapeseek.api.authorization import require_role
from shapeseek.api.dependencies import CollectionNameParameter, ServiceDependency
from shapeseek.api.forms.openapi import document_form
from shapeseek.api.forms.parsing import create_form_reader
from shapeseek.api.forms.search import ClassifyForm
from shapeseek.api.problems import Problem, create_problem_response
from shapeseek.api.responses import add_links, create_json_response
from shapeseek.core.errors import InvalidInputError, TooLargeError
from shapeseek.ranking.query import QueryInput
from shapeseek.replies import Verdict
from shapeseek.services.classification.classifier import classify_images

router = APIRouter(prefix="/v1/collections/{name}", tags=["classify"])


ClassifyFormDependency = Annotated[ClassifyForm, Depends(create_form_reader(ClassifyForm))]


def _add_neighbor_links(request: Request, name: str, verdict: Verdict) -> Verdict:
    add_links(request, name, [hit for region in verdict["regions"] for hit in region["neighbours"]])
    if "nearest_good" in verdict:
        add_links(request, name, [verdict["nearest_good"]])
    return verdict


@router.post("/classify", response_model=Verdict, openapi_extra=document_form(ClassifyForm))
@require_role("read")
def classify_picture(
    request: Request,
    service: ServiceDependency,
    name: CollectionNameParameter,
    form: ClassifyFormDependency,
) -> Response:
    """A `status`, and a class for each defect. Only a `good` frame has no `regions`."""
    return create_json_response(
        _add_neighbor_links(request, name, classify_images(service, name, form.query_inputs, form))
    )


@router.post(
    "/classify-batch", response_model=dict[str, Any], openapi_extra=document_form(ClassifyForm)
)
@require_role("read")
def classify_batch(
    request: Request,
    service: ServiceDependency,
    name: CollectionNameParameter,
    form: ClassifyFormDependency,
) -> Response:
    """One of `results` for each image, in order. An invalid image gets an `error` entry."""

    def classify_input(query_input: QueryInput) -> Verdict | dict[str, Problem]:
        try:
            return _add_neighbor_links(
                request, name, classify_images(service, name, [query_input], form)
            )
        except (InvalidInputError, TooLargeError) as error:
            return {"error": create_problem_response(error).problem}

    service.get_collection(name)
    form.check_id(len(form.query_inputs))
    return create_json_response(
        {"results": service.workers.map_concurrently(classify_input, form.query_inputs)}
    )
