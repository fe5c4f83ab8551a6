"""moto's S3 on loopback, behind a gate that counts requests and can be made to fail them."""

import json
import logging
import socket
import sys
import threading
import time
from urllib.parse import parse_qsl

from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server


class Gate:
    """`/_gate?how=drop&requests=40` fails the next 40, and `seconds=9` all for that long."""

    def __init__(self):
        self.s3, self.count = create_backend_app("s3"), 0
        self.how, self.until_count, self.until_time = "drop", 0, 0.0

    def __call__(self, environ, respond):
        if environ["PATH_INFO"] == "/_gate":
            if order := dict(parse_qsl(environ["QUERY_STRING"])):
                self.how, self.until_count = order["how"], self.count + int(order["requests"])
                self.until_time = time.monotonic() + float(order["seconds"])
            respond("200 OK", [])
            return [json.dumps(self.count).encode()]
        self.count += 1
        if self.count > self.until_count and time.monotonic() > self.until_time:
            return self.s3(environ, respond)
        if self.how == "drop":
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
            raise ConnectionError
        respond(f"{self.how} Failed", [])
        return []


if __name__ == "__main__":
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    gate, (listener, *addresses) = Gate(), sys.argv[1:]
    for address in addresses:  # Of a network that the tests' own process is not on.
        host, port = address.split(":")
        server = make_server(host, int(port), gate, threaded=True)
        threading.Thread(target=server.serve_forever).start()
    make_server("127.0.0.1", 0, gate, threaded=True, fd=int(listener)).serve_forever()
