"""Who gets in. Other users of the machine lack the token, and other web pages have the wrong Origin or Host."""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_REQUEST_BYTES = 16_384
# With any port, since a forwarded one may differ from ours.
_LOOPBACK = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\])(?::\d{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; media-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_NO_TOKEN = "To get in, open the whole address that the workbench printed in its terminal. Each start has a new one."


class Guard:
    """Everything under /api needs the token in a header.

    A browser sends a cookie to every port of a host, and so to other users' servers. The cookie that the first visit
    gets therefore opens only the page's own scripts and styles, which hold nothing of the project.
    """

    def __init__(self, app: ASGIApp, token: str, project: str) -> None:
        self._app, self._token, self._project = app, token, project
        self._cookie, self._pass = f"workbench-{project[:8]}", secrets.token_urlsafe(16)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request = Request(scope)
        is_arriving = scope["path"] == "/" and _same(request.query_params.get("token"), self._token)
        refusal = self._refusal(request, is_arriving)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if is_arriving and not refusal:
                    headers.append("Set-Cookie", f"{self._cookie}={self._pass}; Path=/; HttpOnly; SameSite=Lax")
            await send(message)

        await (PlainTextResponse(*refusal) if refusal else self._app)(scope, receive, with_headers)

    def _refusal(self, request: Request, is_arriving: bool) -> tuple[str, int] | None:
        headers, host = request.headers, request.headers.get("host", "")
        if not _LOOPBACK.fullmatch(host):
            return "The workbench answers only at localhost. From another machine, forward its port.", 403
        is_visit = headers.get("sec-fetch-mode") == "navigate" and request.scope["path"] == "/"
        is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_visit
        if is_foreign or headers.get("origin", f"http://{host}") != f"http://{host}":
            return "The workbench answers only its own page.", 403
        has_token = _same(headers.get("authorization"), f"Bearer {self._token}")
        has_pass = not request.scope["path"].startswith("/api") and _same(request.cookies.get(self._cookie), self._pass)
        if not (has_token or has_pass or is_arriving):
            return _NO_TOKEN, 403
        if headers.get("x-project", self._project) != self._project:
            return "Another project is now open at this address. Start this one's workbench again to go on.", 409
        length = headers.get("content-length", "0")
        if "transfer-encoding" in headers or not length.isdecimal() or int(length[:20]) > MAX_REQUEST_BYTES:
            return f"A request must state its length, of at most {MAX_REQUEST_BYTES:,} bytes.", 413
        return None


def _same(given: str | None, secret: str) -> bool:
    return secrets.compare_digest((given or "").encode("utf-8", "replace"), secret.encode())
