"""Who may ask. A local server can be reached by every page that its user opens, and by the machine's other users."""

import ipaddress
import secrets
import socket
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evalstore.text.templating import render

# Charts and heat maps set their shades in `style` attributes, which can run nothing and, under this, load nothing.
_POLICY = (
    "default-src 'none'; img-src 'self' data:; media-src 'self'; connect-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'; style-src-attr 'unsafe-inline'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def html(text: str, nonce: str, status: int = 200) -> HTMLResponse:
    """A page whose own script and styles carry the `nonce`."""
    policy = f"{_POLICY}; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'"
    return HTMLResponse(text.encode(errors="backslashreplace"), status, {"Content-Security-Policy": policy})


def _refusal(status: int, title: str, advice: str) -> Response:
    nonce = secrets.token_urlsafe()
    return html(render("app/refused.html", nonce=nonce, title=title, advice=advice), nonce, status)


def _is_address(name: str) -> bool:
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, host: str, *, read_only: bool) -> None:
        self.app, self.read_only, self.token = app, read_only, secrets.token_hex(24)
        self._tickets: set[str] = set()
        self._is_everywhere = host in ("0.0.0.0", "::")
        own = [socket.gethostname(), socket.getfqdn()] if self._is_everywhere else [host]
        self._names = {"localhost", "127.0.0.1", "::1", *(name.lower() for name in own)}

    def ticket(self) -> str:
        """A token that lets one browser in."""
        self._tickets.add(ticket := secrets.token_hex(24))
        return ticket

    def _is_ours(self, host: str) -> bool:
        """A page can point its own name at this machine. Any port will do, since SSH may forward from another."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        return "@" not in host and (name in self._names or (self._is_everywhere and _is_address(name)))

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), self.token.encode())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request, cookies = Request(scope), Response()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                for cookie in cookies.headers.getlist("set-cookie"):
                    headers.append("set-cookie", cookie)
            await send(message)

        await (self._answer(request, cookies) or self.app)(scope, receive, send_with_headers)

    def _answer(self, request: Request, cookies: Response) -> Response | None:
        """None lets the request through."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        is_write = request.method not in ("GET", "HEAD")
        if not self._is_ours(host):
            return _refusal(403, "This is not the app’s address", "Use the one that `evalstore serve` printed.")
        if (is_write or origin is not None) and origin not in (f"http://{host}", f"https://{host}"):
            return _refusal(403, "Another site asked for this", "Only the app’s own pages may.")
        # A browser sends a host's cookies to all of its ports, and two stores may be served at once.
        name, given = "evalstore-" + "".join(filter(str.isdigit, host[-5:])), request.query_params.get("token", "")
        if self._is_token(given) or given in self._tickets:
            self._tickets.discard(given)
            cookies.set_cookie(name, self.token, httponly=True, samesite="lax")
            if request.headers.get("sec-fetch-mode") == "navigate" and not is_write:
                return RedirectResponse(request.url.remove_query_params("token"), 303)
        elif not self._is_token(request.cookies.get(name, "")):
            advice = "Open the address that `evalstore serve` printed, and then come back. Each start has a new token."
            return _refusal(403, "This page needs the app’s token", advice)
        if is_write and self.read_only:
            return _refusal(403, "This app is read-only", "Nothing was changed. Start it without --read-only for that.")
        return None
