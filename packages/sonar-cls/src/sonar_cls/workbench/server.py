"""The web application over an open project: its routes, its page, and how a failure is put into words."""

from pathlib import Path

import audiofeat
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse, Response
from petl_methods import InputError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from sonar_cls.data.corpora.manifest import portable
from sonar_cls.pages.deck import deck_files
from sonar_cls.workbench.bench import Bench
from sonar_cls.workbench.guard import Guard
from sonar_cls.workbench.routes import counts, judging, listening, models, recordings

_PAGE = Path(__file__).with_name("page")
# Windows' registry can give a script the wrong type, and a browser then refuses it.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}


def application(bench: Bench, token: str) -> ASGIApp:
    app = FastAPI(openapi_url=None)
    app.state.bench = bench
    for screen in (recordings, listening, judging, models, counts):
        app.include_router(screen.router, prefix="/api")
    for kind in (HTTPException, RequestValidationError, InputError, audiofeat.AudioError, OSError, Exception):
        app.add_exception_handler(kind, _in_words)
    files = {path.relative_to(_PAGE).as_posix(): path for path in _PAGE.rglob("*") if path.suffix in _TYPES}
    files |= {f"deck/{name}": path for name, path in deck_files().items()} | {"": _PAGE / "index.html"}

    @app.get("/{name:path}")
    async def page(name: str) -> Response:
        if name not in files:
            raise HTTPException(404, "There is no such page.")
        return FileResponse(files[name], media_type=_TYPES[files[name].suffix])

    return Guard(app, token, bench.id)


async def _in_words(request: Request, error: Exception) -> Response:
    """400 is a request that can never succeed, and 422 one that may once its cause is mended."""
    if isinstance(error, HTTPException):
        status, text = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        status, text = 400, " ".join(f"{each['loc'][-1]}: {each['msg']}." for each in error.errors())
    elif isinstance(error, audiofeat.AudioError):
        status, text = 422, f"{str(error).rstrip('.')}. Its marks are kept."
    elif isinstance(error, InputError | OSError):
        status, text = 422, str(error)
    else:
        status, text = 500, f"The workbench failed ({type(error).__name__}). The terminal has the details."
    return PlainTextResponse(portable(text), status)
