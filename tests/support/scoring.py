"""Scoring one record, and a loopback server that plays a judging model."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from vf_eval_pipeline import Record, datasets, eval_agent, run_eval


def record(output="", *, calls=(), **wire):
    """A call is a name, a (name, input) pair or its wire form. The other fields have their wire names."""
    calls = [{"name": c} if isinstance(c, str) else c for c in calls]
    calls = [{"name": c[0], "input": c[1]} if isinstance(c, tuple) else c for c in calls]
    fixed = {"id": "a:1", "evalId": "eval:x", "exampleId": "a", "repetition": 1, "durationMs": 1, "completed": True}
    output = {"text": output} if isinstance(output, str) else output
    return Record.from_wire({**fixed, "output": output, "trace": {"toolCalls": calls}, **wire})


def scored(metric, output="", **fields):
    return metric.result(metric.measure(record(output, **fields)))


def declared(*metrics, answer="Paris", examples=1, **options):
    """An eval whose target always gives `answer`. `examples` is a number of them, or the list."""
    if isinstance(examples, int):
        examples = [{"id": f"q{n}", "input": f"question {n}", "reference": "Paris"} for n in range(examples)]

    async def target(question):
        return answer

    return eval_agent(**{"target": target, "dataset": datasets.inline(examples), "metrics": list(metrics), **options})


def result_of(metric, **options):
    return run_eval(declared(metric, **options)).records[0].metrics[0]


def completion(content, finish="stop", **message):
    content = json.dumps(content) if isinstance(content, dict) else content
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": content, **message}}
    usage = {"prompt_tokens": 30, "completion_tokens": 5, "total_tokens": 35}
    return {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}


class JudgeServer(ThreadingHTTPServer):
    """`reply` maps a request's body to a reply's, or to (status, body, headers)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.headers, self.open, self.most_open, self.delay = [], [], 0, 0, 0
        self.lock = threading.Lock()
        self.says({"explanation": "fine", "score": 1, "pass": True})

    def says(self, content, finish="stop", **message):
        self.reply = lambda body: completion(content, finish, **message)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        with server.lock:
            server.requests.append(body)
            server.headers.append(self.headers)
            server.open += 1
            server.most_open = max(server.most_open, server.open)
        time.sleep(server.delay)
        reply = server.reply(body)
        status, reply, headers = reply if isinstance(reply, tuple) else (200, reply, {})
        data = json.dumps(reply).encode()
        with server.lock:
            server.open -= 1
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def judge_server():
    with JudgeServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
