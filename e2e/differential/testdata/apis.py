"""Three APIs that answer with what they understood of a request.

Usage: apis.py WSGIREF_PORT HTTP_SERVER_PORT STARLETTE_PORT

Starlette, uvicorn and the multipart parser come with the package mcp.
"""

import json
import sys
from collections.abc import Awaitable, Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import parse_qs, unquote, urlparse
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

ROUTES = {
    "file": "GET /files/{value:path}",
    "internal": "GET /docs/internal",
    "page": "GET /docs/{value:path}",
    "private": "GET /private/{value:path}",
    "project": "GET /projects/{value}",
    "secrets": "GET /users/{value}/secrets",
    "admin": "GET /users/admin",
    "user": "GET /users/{value}",
    "public_key": "GET /keys/public",
    "key": "GET /keys/{value}",
    "search": "GET /search",
    "pay": "POST /pay",
    "order": "POST /order",
    "note": "POST /notes",
    "wipe": "DELETE /notes",
}


def from_json(body: bytes) -> object:
    try:
        return json.loads(body, parse_constant=str)  # NaN could not be reported
    except ValueError:
        return None


def report(method: str, path: str, query: str, label: str, body: bytes) -> bytes:
    is_form = label.startswith("application/x-www-form-urlencoded")
    fields = parse_qs(body.decode(errors="replace"), keep_blank_values=True) if is_form else from_json(body)
    reading = {"method": method, "path": path, "query": parse_qs(query, keep_blank_values=True), "body": fields}
    return json.dumps(reading).encode()


def wsgi(environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    body = environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"] or 0))
    path = environ["PATH_INFO"].encode("latin-1").decode(errors="replace")
    start_response("200 OK", [])
    return [report(environ["REQUEST_METHOD"], path, environ["QUERY_STRING"], environ["CONTENT_TYPE"], body)]


class QuietWSGI(WSGIRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlparse(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(report(self.command, unquote(url.path), url.query, self.headers.get_content_type(), body))

    do_POST = do_DELETE = do_GET


def lists(fields: ImmutableMultiDict) -> dict[str, list[str]]:
    return {name: [str(value) for value in fields.getlist(name)] for name in fields}


def endpoint(route: str) -> Callable[[Request], Awaitable[Response]]:
    async def answer(request: Request) -> Response:
        raw = await request.body()
        reading = {
            "method": request.method,
            "route": route,
            "path": request.scope["path"],
            "value": request.path_params.get("value", ""),
            "query": lists(request.query_params),
            "body": lists(await request.form()) or from_json(raw),
        }
        return Response(json.dumps(reading))

    return answer


wsgi_port, handler_port, starlette_port = map(int, sys.argv[1:])
for server in (
    make_server("127.0.0.1", wsgi_port, wsgi, handler_class=QuietWSGI),
    HTTPServer(("127.0.0.1", handler_port), Handler),
):
    Thread(target=server.serve_forever, daemon=True).start()
routes = [Route(route.split()[1], endpoint(name), methods=route.split()[:1]) for name, route in ROUTES.items()]
uvicorn.run(Starlette(routes=routes), host="127.0.0.1", port=starlette_port, log_level="critical")
