"""A tool with no Mandat code, which pays the bank for its caller: python shop.py PORT"""

import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import Request, urlopen


def pay(onward: str, order: bytes) -> bytes:
    request = Request(f"{onward}/bank/pay", order, {"Content-Type": "application/json"})  # noqa: S310
    try:
        with urlopen(request) as reply:  # noqa: S310
            return b"paid %s" % reply.read()
    except HTTPError as refusal:
        return b"%d %s" % (refusal.code, refusal.read())


def keep_paying(onward: str, order: bytes) -> None:
    while True:
        print(pay(onward, order).decode().strip(), flush=True)
        time.sleep(0.01)


class Shop(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        onward, order = self.headers["Mandat-Onward"], self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/subscribe":  # it goes on after the answer, and never gives up
            threading.Thread(target=keep_paying, args=(onward, order), daemon=True).start()
            answer = b"subscribed"
        else:
            answer = pay(onward, order)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer)


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Shop).serve_forever()
