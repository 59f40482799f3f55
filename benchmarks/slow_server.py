"""A loopback server that answers after 100 ms: as a plain service, as a chat model, and over AG-UI."""

import asyncio
import json
import subprocess
import sys
from contextlib import contextmanager

from aiohttp import web


async def answer(request):
    body = await request.json()
    await asyncio.sleep(0.1)
    return web.json_response({"answer": body["question"][:12]})


async def chat(request):
    body = await request.json()
    await asyncio.sleep(0.1)
    verdict = json.dumps({"explanation": "It fits.", "score": 1, "pass": True})
    message = {
        "role": "assistant",
        "content": verdict if "response_format" in body else body["messages"][-1]["content"][:12],
    }
    choices = [{"index": 0, "finish_reason": "stop", "message": message}]
    usage = {"prompt_tokens": 50, "completion_tokens": 5, "total_tokens": 55}
    return web.json_response(
        {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": choices, "usage": usage}
    )


async def ag_ui(request):
    body = await request.json()
    await asyncio.sleep(0.1)
    text = {"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": body["messages"][-1]["content"][:12]}
    events = [{"type": "RUN_STARTED"}, text, {"type": "RUN_FINISHED"}]
    return web.Response(text="".join(f"data: {json.dumps(e)}\n\n" for e in events), content_type="text/event-stream")


async def serve():
    app = web.Application()
    app.add_routes([web.post("/answer", answer), web.post("/v1/chat/completions", chat), web.post("/ag-ui", ag_ui)])
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.Event().wait()


@contextmanager
def slow_server():
    with subprocess.Popen([sys.executable, __file__], stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


if __name__ == "__main__":
    asyncio.run(serve())
