"""A saved search."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

from shapeseek.client.connection import Connection
from shapeseek.client.forms import build_form_parts
from shapeseek.replies.search import Rerun


class RelevanceJudgment(TypedDict, total=False):
    relevant: bool | None
    note: str


RelevanceJudgments = Mapping[str, RelevanceJudgment | None]  # by a hit's `region`


class SavedSearch:
    """A stored query with its hits. `record` is the JSON of GET /v1/searches/{id}."""

    def __init__(self, connection: Connection, record: dict[str, Any]) -> None:
        self._connection = connection
        self._path = f"/v1/searches/{record['id']}"
        self.id: str = record["id"]
        self.record = record

    def change(
        self,
        *,
        title: str | None = None,
        notes: str | None = None,
        marks: RelevanceJudgments | None = None,
    ) -> None:
        """Change the given fields. `marks` maps region ids to judgments; None removes one."""
        fields = {"title": title, "notes": notes, "marks": marks and dict(marks)}
        change = {name: value for name, value in fields.items() if value is not None}
        self.record = self._connection.request_json(
            "PATCH", self._path, json=change, is_idempotent=True
        )

    def rerun(self, *, added_only: bool = False) -> Rerun:
        """Run the search again. Each hit's `status` is new or kept, and `gone` has the others.

        With `added_only`, only the images that were added since are searched.
        """
        form = build_form_parts({"added_only": added_only})
        result: Rerun = self._connection.request_json(
            "POST", f"{self._path}/rerun", files=form, is_idempotent=True
        )
        return result

    def write_report(self, file: str | PathLike[str]) -> None:
        """Write a printable HTML report with embedded images to `file`."""
        Path(file).write_bytes(self._connection.send_request("GET", f"{self._path}/report").content)

    def write_csv(self, file: str | PathLike[str]) -> None:
        """Write the hits and their judgments to the CSV file `file`."""
        Path(file).write_bytes(self._connection.send_request("GET", f"{self._path}/csv").content)

    def delete(self) -> None:
        """Delete the saved search and its query images."""
        self._connection.request_json("DELETE", self._path)
