"""The one server, beside `abi dev` itself, that `abi dev` is sent to: a seller and a verifier."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, ClassVar

ADDRESS = ("127.0.0.1", 8788)
URL = "http://{}:{}".format(*ADDRESS)


def encoded(value: object) -> str:
    """As an x402 header holds it."""
    return base64.b64encode(json.dumps(value).encode()).decode()


class Seller(BaseHTTPRequestHandler):
    token = ""
    """What shows that this origin is a provider's."""
    challenge: ClassVar[dict[str, Any]] = {}
    """What `/paid` asks for."""

    def answer(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        is_paid = self.path == "/paid"
        is_token = self.path.startswith("/.well-known/")
        body = (self.token if is_token else json.dumps({"pass": True})).encode()
        self.send_response(402 if is_paid else 200)
        if is_paid:
            self.send_header("payment-required", encoded(self.challenge))
        self.send_header("content-type", "text/plain" if is_token else "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, format: str, *args: object) -> None:
        pass


def start() -> None:
    server = ThreadingHTTPServer(ADDRESS, Seller)
    threading.Thread(target=server.serve_forever, daemon=True).start()
