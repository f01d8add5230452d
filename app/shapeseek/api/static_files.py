"""The workbench: one page at /, and its files under /web."""

from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

_WEB_DIRECTORY = Path(__file__).parents[1] / "web"
# Trusted types with no policy: the browser refuses to make markup of any string.
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
# Every load revalidates its files; otherwise an upgrade would mix old modules with new ones.
_HEADERS = {"Content-Security-Policy": _CONTENT_SECURITY_POLICY, "Cache-Control": "no-cache"}


class _WorkbenchFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def mount_workbench(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def get_index_page() -> FileResponse:
        return FileResponse(_WEB_DIRECTORY / "index.html", headers=_HEADERS)

    app.mount("/web", _WorkbenchFiles(directory=_WEB_DIRECTORY))
