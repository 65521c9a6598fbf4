"""Checks each request's Host and password. For a request that changes something, it also checks the Origin."""

import base64
import hmac
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gisila.rose.settings import RoseSettings

_ON_EVERY_RESPONSE = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, settings: RoseSettings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_ON_EVERY_RESPONSE)
                headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
            await send(message)

        await (self._refusal(scope["method"], Headers(scope=scope)) or self._app)(scope, receive, send_hardened)

    def _refusal(self, method: str, headers: Headers) -> Response | None:
        settings, host = self._settings, headers.get("host", "").lower()
        if not settings.answers_to(_name_in(f"//{host}")):
            advice = "add it to --allowed-hosts, or to dashboard.hosts on the GisilaQueue"
            return PlainTextResponse(f"Rose does not answer to the host {host!r}: {advice}.", 421)
        if settings.password and not self._has_password(headers.get("authorization", "")):
            challenge = {"WWW-Authenticate": 'Basic realm="Rose", charset="UTF-8"'}
            return PlainTextResponse("Rose needs its password, with any user name.", 401, challenge)
        if method in ("GET", "HEAD"):
            return None
        if settings.read_only:
            return PlainTextResponse("This Rose is read-only.", 403)
        origin = headers.get("origin", "").lower()
        # Behind a proxy that rewrites Host, only the list tells our own pages from others.
        is_proxied = settings.lists(_name_in(origin)) and _name_in(origin) != _name_in(f"//{host}")
        if origin not in (f"http://{host}", f"https://{host}") and not is_proxied:
            return PlainTextResponse(
                "Only Rose's own pages may change anything: the Origin header does not match.", 403
            )
        return None

    def _has_password(self, authorization: str) -> bool:
        scheme, _, credentials = authorization.partition(" ")
        try:
            given = base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            return False
        return scheme.lower() == "basic" and hmac.compare_digest(given, self._settings.password.encode())


def _name_in(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
