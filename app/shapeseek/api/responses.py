"""JSON responses, and the signed URLs in them."""

from collections.abc import Iterable
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from shapeseek.api.signed_urls import UrlSigner
from shapeseek.core.principal import LOCAL_PRINCIPAL
from shapeseek.core.types import encode_json


def create_json_response(content: object, status: int = 200) -> Response:
    """JSON, without FastAPI's second validation of values that the services have typed."""
    return Response(encode_json(content), status, media_type="application/json")


def add_links(request: Request, name: str, items: Iterable[Any], image_field: str = "id") -> None:
    """Add `links` to each hit, region or image. `image_field` holds its image's id."""
    signer: UrlSigner | None = request.app.state.url_signer
    key_id = request.state.principal.key_id
    if signer is None or key_id == LOCAL_PRINCIPAL.key_id:  # a local command has no URL
        return
    base_url = str(request.base_url)
    for item in items:
        page = item["page"] if "page" in item else item["regions"][0]["page"]
        item["links"] = signer.create_urls(
            base_url, key_id, name, item[image_field], page, item.get("box")
        )
