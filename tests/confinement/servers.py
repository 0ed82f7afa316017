"""The servers that stand for other hosts. Each notes what has reached it."""

import base64
import http.server
import ipaddress
import os
import socket
import socketserver
import struct
import subprocess
import threading
from pathlib import Path
from urllib.parse import urlsplit

RESOLVER = "198.51.100.53"
ZONE = {
    "docs.example": "198.51.100.1",
    "other.example": "198.51.100.2",
    "git.example": "198.51.100.3",
    "registry.example": "198.51.100.4",
    "db.corp.example": "198.51.100.5",
    "github.com": "198.51.100.6",
    "api.anthropic.com": "198.51.100.7",
    "proxy.example": "198.51.100.8",
    "six.example": "2001:db8::6",
    "alias.example": "other.example",
}
PASSWORD = "Basic " + base64.b64encode(b"me:hunter2").decode()


def serve(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def encoded(name):
    return b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"


def records(name, kind):
    if ZONE[name] in ZONE:
        return [(name, 5, encoded(ZONE[name])), *records(ZONE[name], kind)]
    address = ipaddress.ip_address(ZONE[name])
    return [(name, kind, address.packed)] if kind == {4: 1, 6: 28}[address.version] else []


class Dns(socketserver.BaseRequestHandler):
    def handle(self):
        query, connection = self.request
        at, labels = 12, []
        while query[at]:
            labels.append(query[at + 1 : at + 1 + query[at]].decode().lower())
            at += 1 + query[at]
        name, (kind,) = ".".join(labels), struct.unpack_from("!H", query, at + 1)
        self.server.seen.append(name)
        found = records(name, kind) if name in ZONE else []
        reply = query[:2] + struct.pack("!5H", 0x8180 if name in ZONE else 0x8183, 1, len(found), 0, 0) + query[12 : at + 5]
        reply += b"".join(encoded(own) + struct.pack("!HHIH", kind, 1, 0, len(data)) + data for own, kind, data in found)
        connection.sendto(reply, self.client_address)


class Web(http.server.BaseHTTPRequestHandler):
    """Files, redirects, git with a password, and whatever is put."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def answer(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.headers["Host"], url.path, self.headers["Authorization"]))
        file = self.server.root / url.path.strip("/")
        if url.path.startswith("/to/"):
            self.reply(302, headers=[("Location", f"http://{url.path[4:]}/")])
        elif ".git/" in url.path:
            self.git(url, body)
        elif file.is_file():
            self.reply(200, file.read_bytes())
        elif (file / "index.html").is_file():
            self.reply(200, (file / "index.html").read_bytes(), [("Content-Type", "text/html")])
        else:
            self.reply(*((200, b"hello\n") if url.path == "/" else (200, b"{}") if self.command == "PUT" else (404, b"{}")))

    def git(self, url, body):
        if self.headers["Authorization"] != PASSWORD:
            return self.reply(401, headers=[("WWW-Authenticate", 'Basic realm="git"')])
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "me",
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        head, _, rest = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout.partition(b"\r\n\r\n")
        self.reply(200, rest, [line.split(": ") for line in head.decode().split("\r\n")])

    do_GET = do_POST = do_PUT = answer


class Proxy(Web):
    """It answers for every host itself, also through a tunnel."""

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        self.close_connection = False


class BothFamilies(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6

    def server_bind(self):
        socketserver.TCPServer.server_bind(self)


def start():
    """Gives the resolver, the web server and the proxy."""
    servers = [
        socketserver.ThreadingUDPServer((RESOLVER, 53), Dns),
        BothFamilies(("::", 80), Web),
        BothFamilies(("::", 3128), Proxy),
    ]
    for server in servers:
        server.seen, server.root = [], Path("/nonexistent")
    return [serve(server) for server in servers]
