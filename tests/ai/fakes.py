"""Stand-ins for the providers: a server on the loopback address, and programs on an otherwise empty PATH."""

import json
import os
import re
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "dummy-key-0123456789"

_PROVIDERS_VARIABLES = re.compile(r"(?i)OPENAI|ANTHROPIC|CLAUDE|CODEX|GEMINI|GOOGLE|TRITONPARSE_AI|_PROXY$")
_PROGRAM = """#!{python}
import json, os, subprocess, sys, time
with open({log!r}, "a+") as log:
    print(json.dumps([sys.argv[1:], sys.stdin.read(), os.getcwd()]), file=log)
    log.seek(0)
    turn = len(log.readlines())
{body}
"""


def isolate(monkeypatch, folder):
    """After this, no real provider can be reached by a variable or a program that the machine has."""
    for name in filter(_PROVIDERS_VARIABLES.search, list(os.environ)):
        monkeypatch.delenv(name)
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


def fake_program(folder, name, body):
    """Returns a function that lists the calls so far, each as arguments, input and working folder."""
    log = folder / f"{name}.log"
    log.touch()
    (folder / name).write_text(_PROGRAM.format(python=sys.executable, log=str(log), body=body))
    (folder / name).chmod(0o755)
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]


@dataclass
class Reply:
    body: object = None  # a list is sent as a stream of events
    status: int = 200
    headers: dict = field(default_factory=dict)
    hangs: bool = False


class Server(ThreadingHTTPServer):
    """Gives `replies` in turn, and the last for ever."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies, self.requests, self.closing = [], [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def point_all_providers_here(self, monkeypatch):
        for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
            monkeypatch.setenv(name, self.url)
        for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"):
            monkeypatch.setenv(name, KEY)

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, text = self.server, self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        reply = server.replies[min(len(server.requests), len(server.replies) - 1)]
        server.requests.append({"path": self.path, "headers": str(self.headers), "text": text})
        if reply.hangs:
            server.closing.wait()
            return
        kind, body = _encode(reply.body)
        self.send_response(reply.status)
        for name, value in {"content-type": kind, "content-length": len(body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


def _encode(body):
    if isinstance(body, str):
        return "text/html", body.encode()
    if isinstance(body, list):
        names = (f"event: {event['type']}\n" if "type" in event else "" for event in body)
        events = (f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, body, strict=True))
        return "text/event-stream", "".join(events).encode()
    return "application/json", json.dumps(body).encode()


_ENDS = {
    "openai": {"whole": "stop", "cut": "length", "refused": "content_filter"},
    "anthropic": {"whole": "end_turn", "cut": "max_tokens", "refused": "refusal"},
    "gemini": {"whole": "STOP", "cut": "MAX_TOKENS", "refused": "SAFETY"},
}


def answer(provider, text, end="whole"):
    reason = _ENDS[provider].get(end)
    bodies = {
        "openai": {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": reason}]},
        "anthropic": {"content": [{"type": "text", "text": text}], "stop_reason": reason},
        "gemini": {"candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": reason}]},
    }
    return Reply(bodies[provider])


def stream(provider, pieces, end="whole"):
    """With `end=None`, the stream just stops."""
    reason = _ENDS[provider].get(end)
    if provider == "openai":
        events = [{"choices": [{"delta": {"content": piece}}]} for piece in pieces]
        last = {"choices": [{"delta": {}, "finish_reason": reason}]}
    elif provider == "anthropic":
        events = [{"type": "content_block_delta", "delta": {"type": "text_delta", "text": p}} for p in pieces]
        last = {"type": "message_delta", "delta": {"stop_reason": reason}}
    else:
        events = [answer(provider, piece, None).body for piece in pieces]
        last = {"candidates": [{"finishReason": reason}]}
    return Reply(events + [last] * bool(end))


def failure(status, message="no", **headers):
    return Reply({"error": {"code": status, "message": message}}, status, {"retry-after-ms": 1, **headers})
