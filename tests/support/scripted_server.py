"""An OpenAI-compatible server on loopback whose replies are scripted. By default it reads the synthetic tissue."""

import base64
import json
import re
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import simplejpeg


@dataclass
class Seen:
    body: dict
    headers: dict
    started: float = field(default_factory=time.monotonic)
    ended: float = 0.0

    @property
    def form(self):
        return self.body.get("response_format", {}).get("json_schema", {}).get("name", "text")

    def parts(self, kind):
        contents = [message["content"] for message in self.body["messages"]]
        parts = [p for c in contents for p in ([{"type": "text", "text": c}] if isinstance(c, str) else c)]
        return [part[kind] for part in parts if part["type"] == kind]

    @property
    def text(self):
        return "\n".join(self.parts("text"))

    @property
    def images(self):
        encoded = (base64.b64decode(image["url"].partition(",")[2]) for image in self.parts("image_url"))
        return [simplejpeg.decode_jpeg(data, min_width=100, min_height=1) for data in encoded]

    @property
    def turn(self):
        return sum(message["role"] == "assistant" for message in self.body["messages"])


@dataclass
class Raw:
    """A reply that is not a plain, complete one."""

    content: str | None = None
    finish_reason: str = "stop"
    refusal: str | None = None
    status: int = 200
    error: dict | None = None
    headers: dict = field(default_factory=dict)
    delay: float = 0.0


def looks_like(image):
    if np.ptp(image.astype(int), axis=2).max() < 12:
        return "glass"
    return "tumour" if (image[..., 1] < 135).mean() > 0.14 else "normal"


def field_reply(seen):
    lesion = looks_like(seen.images[0]) == "tumour"
    verdict = "yes" if lesion else "no"
    answers = [{"feature": int(n), "verdict": verdict} for n in re.findall(r"Feature (\d+):", seen.text)]
    finding = "Crowded atypical nuclei." if lesion else "Bland stroma."
    return {"finding": finding, "lesion": verdict, "resolvable": True, "answers": answers}


def diagnosis(seen, primary="Carcinoma", category="malignant", **changes):
    cited = list(range(1, len(seen.parts("image_url")) + 1))
    reply = {"diagnosable": True, "primary": primary, "category": category, "differentials": ["Lymphoma", "Melanoma"]}
    return reply | {"cited": cited, "confidence": "high", "reasoning": "Field 1 shows it best."} | changes


def differential_reply(seen):
    kinds = {looks_like(image) for image in seen.images}
    if kinds == {"glass"}:
        return {"diagnosable": False}
    return diagnosis(seen) if "tumour" in kinds else diagnosis(seen, "Normal tissue", "normal")


def order(x, y, width, height, magnification, max_fields=1):
    box = {"x": x, "y": y, "width": width, "height": height}
    return box | {"magnification": magnification, "features": "atypia", "context": "", "max_fields": max_fields}


def decision(*tasks, **changes):
    reply = {"reasoning": "Because.", "hypotheses": ["Carcinoma"], "plan": "Look.", "tasks": list(tasks)}
    return reply | {"done": not tasks, "key_fields": [], "confidence": "high"} | changes


def supervisor_reply(seen):
    """Survey each region, then sample it at 20x until the budget is spent."""
    if "No more tasks" in seen.text or seen.turn > 3:
        return decision()
    boxes = [tuple(map(int, box)) for box in re.findall(r"R\d+: x=(\d+)-(\d+), y=(\d+)-(\d+)", seen.text)]
    power, fields = (0.7, 1) if seen.turn == 0 else (20, 4)
    boxes = boxes if seen.turn == 0 else (boxes * 4)[:4]
    tasks = [order(x, y, right - x, bottom - y, power, fields) for x, right, y, bottom in boxes]
    return decision(*(task | {"context": f"{seen.turn}{n}"} for n, task in enumerate(tasks)))


def view(x=0, y=0, magnification=0, **changes):
    reply = {"action": "view" if magnification else "finish", "x": x, "y": y, "magnification": magnification}
    return reply | {"summary": "Looked.", "key_fields": []} | changes


def explorer_reply(seen):
    if "No fields are left" in seen.text:
        return view()
    x, right, y, bottom = map(int, re.search(r"Your box: x=(\d+)-(\d+), y=(\d+)-(\d+)", seen.text).groups())
    power = float(re.search(r"Start at magnification (\d+(?:\.\d+)?)", seen.text)[1])
    seed = int(re.search(r'Context: "(\d*)', seen.text)[1] or 0)
    across, down = np.random.default_rng([seed, seen.turn]).uniform(0.2, 0.8, 2) if power > 5 else (0.5, 0.5)
    return view(int(x + across * (right - x)), int(y + down * (bottom - y)), power)


def writer_reply(seen):
    return {
        "summary": "Written.",
        "findings": [{"text": "A finding.", "fields": re.findall(r"- (F[\d.]+) ", seen.text)[:2]}],
    }


DEFAULTS = {
    "FieldReply": field_reply,
    "DifferentialReply": differential_reply,
    "SupervisorReply": supervisor_reply,
    "ExplorerReply": explorer_reply,
    "Narrative": writer_reply,
    "ChecklistReply": lambda seen: {"features": [{"feature": "atypical nuclei", "mpp": 1}]},
    "text": lambda seen: "A",
}


class ScriptedServer:
    """`script[form]` holds replies to give first, and `always[form]` the one to give after them."""

    def __init__(self, delay=0.0, keep_bodies=True):
        self.seen, self.script, self.always = [], defaultdict(deque), dict(DEFAULTS)
        self.delay, self.key, self.models, self._keep_bodies = delay, None, ["scripted", "other"], keep_bodies
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                self.answer(*(outer._wrong_key(self.headers) or (200, {"data": [{"id": n} for n in outer.models]}, {})))

            def do_POST(self):
                seen = Seen(json.loads(self.rfile.read(int(self.headers["Content-Length"]))), dict(self.headers))
                outer.seen.append(seen)
                answer = outer._wrong_key(self.headers) or outer._complete(seen)
                seen.ended, seen.body = time.monotonic(), seen.body if outer._keep_bodies else {}
                self.answer(*answer)

            def answer(self, status, body, headers):
                data = json.dumps(body).encode()
                self.send_response(status)
                for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, request, address):  # a client that was killed or timed out
                pass

        self._http = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self.model = f"scripted@{self.url}"

    def of(self, form):
        return [seen for seen in self.seen if seen.form == form]

    def most_at_once(self):
        return max(sum(other.started <= seen.started < other.ended for other in self.seen) for seen in self.seen)

    def mean_at_once(self):
        span = max(seen.ended for seen in self.seen) - min(seen.started for seen in self.seen)
        return sum(seen.ended - seen.started for seen in self.seen) / span

    def _wrong_key(self, headers):
        if self.key and headers["Authorization"] != f"Bearer {self.key}":
            return 401, {"error": {"message": "Incorrect API key", "code": "invalid_api_key"}}, {}
        return None

    def _complete(self, seen):
        reply = self.script[seen.form].popleft() if self.script[seen.form] else self.always[seen.form]
        reply = reply(seen) if callable(reply) else reply
        if not isinstance(reply, Raw):
            reply = Raw(reply if isinstance(reply, str) else json.dumps(reply))
        time.sleep(reply.delay or self.delay)
        if reply.status != 200:
            return reply.status, {"error": reply.error or {"message": "scripted failure"}}, reply.headers
        message = {"role": "assistant", "content": reply.content, "refusal": reply.refusal}
        prompt_tokens = len(seen.text) // 4 + 941 * len(seen.parts("image_url"))
        written = min(len(reply.content or "") // 4, seen.body.get("max_completion_tokens", 4096))
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": written}
        choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
        return 200, {"model": "scripted-1", "choices": [choice], "usage": usage}, {}

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
