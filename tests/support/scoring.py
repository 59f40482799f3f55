"""Scoring one record, and a loopback server that plays a judging model."""

import json

from support.stub import Stub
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


class ChatServer(Stub):
    """`reply` maps a request's body to what a `Stub` answers. By default it is a judge that passes everything."""

    def __init__(self):
        super().__init__(lambda request: self.reply(request.body))
        self.url += "/v1"
        self.says({"explanation": "fine", "score": 1, "pass": True})

    @property
    def requests(self):
        return [request.body for request in self.seen]

    @property
    def headers(self):
        return [request.headers for request in self.seen]

    def says(self, content, finish="stop", **message):
        self.reply = lambda body: completion(content, finish, **message)
