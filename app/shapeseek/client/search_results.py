"""A search's hits: a list that can be saved, and that a notebook renders as thumbnails."""

import base64
from concurrent.futures import ThreadPoolExecutor
from html import escape
from typing import Any

from shapeseek.client.connection import Connection
from shapeseek.client.forms import FormPart, build_form_parts
from shapeseek.client.saved_search import RelevanceJudgments, SavedSearch
from shapeseek.client.urls import quote_path_segment
from shapeseek.core.errors import ShapeSeekError
from shapeseek.replies import Hit, Place, ResponseWarning, describe_confirmation
from shapeseek.replies.documents import Facets
from shapeseek.replies.search import describe_location, describe_prior_art

_MAX_RENDERED_HITS = 48  # the notebook's file stores every thumbnail
_CARD_TEMPLATE = (
    '<figure style="margin:0;width:180px;font:12px sans-serif;overflow-wrap:anywhere">{}'
    "<figcaption><b>{}.</b> {:.3f} {}</figcaption></figure>"
)
_IMAGE_TEMPLATE = '<img alt="" style="width:180px;height:180px;object-fit:contain" src="data:{}">'


def fetch_thumbnail(connection: Connection, collection_path: str, hit: Place, size: int) -> bytes:
    query = {"page": hit["page"], "box": ",".join(map(str, hit["box"])), "size": size}
    path = f"{collection_path}/thumbnails/{quote_path_segment(hit['id'])}"
    return connection.send_request("GET", path, params=query).content


class Hits(list[Hit]):
    """Best first. `model` is the version of the model that ranked them.

    `warnings` lists what the search omitted or could not evaluate. `facets` has the counts that
    `facets=True` requests.
    """

    def __init__(
        self, connection: Connection, path: str, query: list[FormPart], response: Any
    ) -> None:
        super().__init__(response["hits"])
        self._connection = connection
        self._path = path
        self._query = query
        self._receipt: str = response["receipt"]
        self.facets: Facets | None = response.get("facets")
        self.model: int = response["model"]
        self.warnings: list[ResponseWarning] = response["warnings"]

    def save(
        self, title: str, *, notes: str = "", marks: RelevanceJudgments | None = None
    ) -> SavedSearch:
        """Store these hits as the server returned them, with the query, `notes` and `marks`."""
        form = self._query + build_form_parts(
            {"title": title, "notes": notes, "marks": dict(marks or {}), "receipt": self._receipt}
        )
        record = self._connection.request_json("POST", f"{self._path}/searches", files=form)
        return SavedSearch(self._connection, record)

    def _render_card(self, rank: int, hit: Hit) -> str:
        try:  # embedded, since a link expires and the browser may not reach the server
            data = fetch_thumbnail(self._connection, self._path, hit, 360)
            image_html = _IMAGE_TEMPLATE.format(
                f"image/png;base64,{base64.b64encode(data).decode()}"
            )
        except ShapeSeekError as error:
            image_html = escape(error.cause)
        source = f"{hit['id']}, {describe_location(hit)}"
        lines = (
            describe_confirmation(hit),
            hit["document"],
            source,
            hit["label"],
            describe_prior_art(hit),
        )
        text = "".join(f"<br>{escape(line)}" for line in lines if line)
        return _CARD_TEMPLATE.format(image_html, rank, hit["score"], text)

    def _repr_html_(self) -> str:
        with ThreadPoolExecutor(4) as executor:
            cards = "".join(executor.map(self._render_card, range(1, _MAX_RENDERED_HITS + 1), self))
        footer = (
            f"<p>And {len(self) - _MAX_RENDERED_HITS:,} more.</p>"
            if len(self) > _MAX_RENDERED_HITS
            else ""
        )
        # The classes keep a notebook from rendering text between two $ as math.
        grid = 'class="tex2jax_ignore mathjax_ignore" style="display:flex;flex-wrap:wrap;gap:12px"'
        warnings = "".join(
            f"<p>Warning: {escape(warning['detail'])}</p>" for warning in self.warnings
        )
        return f"{warnings}<div {grid}>{cards or 'No hits.'}</div>{footer}"
