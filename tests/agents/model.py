"""A mock of four model APIs. It asks for each of a list of tool uses in turn, and keeps what it is sent."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Use(NamedTuple):
    """One call of one of the agent's tools. Codex's free-form tools take text, and its MCP tools have a namespace."""

    tool: str
    arguments: dict | str
    namespace: str | None = None


def next_use(request, uses, step):
    """A request that offers no tools, or names a format for its answer, is the agent's own, as for a title."""
    is_models = request.get("tools") and not (request.get("text") or {}).get("format")
    return uses[step] if is_models and step < len(uses) else None


def anthropic(request, uses):
    step = json.dumps(request.get("messages", [])).count('"tool_result"')
    block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}, "end_turn"
    if use := next_use(request, uses, step):
        block, reason = {"type": "tool_use", "id": f"toolu_{step}", "name": use.tool, "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(use.arguments)}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{step}", "type": "message", "role": "assistant", "model": "mock", "content": [], "usage": usage}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


def results_since_prompt(request):
    """A resumed or forked session of Codex holds earlier results too."""
    items = request["input"]
    prompt = max(at for at, item in enumerate(items) if item.get("role") == "user")
    return sum(item.get("type", "").endswith("_call_output") for item in items[prompt:])


def responses(request, uses):
    step = results_since_prompt(request)
    item = {"type": "message", "role": "assistant", "id": "m", "content": [{"type": "output_text", "text": "Done."}]}
    if use := next_use(request, uses, step):
        item = {"call_id": f"call_{len(request['input'])}", "name": use.tool, "namespace": use.namespace}
        if isinstance(use.arguments, str):
            item |= {"type": "custom_tool_call", "input": use.arguments}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(use.arguments)}
    return [
        {"type": "response.created", "response": {"id": f"r{step}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"r{step}"}},
    ]


def gemini(request, uses):
    step, part = json.dumps(request["contents"]).count('"functionResponse"'), {"text": "Done."}
    if use := next_use(request, uses, step):
        part = {"functionCall": {"name": use.tool, "args": use.arguments}}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def chat(request, uses):
    """An agent with no tools, such as Aider, is given the text of a use whose tool is `reply`."""
    step = sum(message["role"] == "tool" for message in request["messages"])
    message, reason = {"role": "assistant", "content": "Done."}, "stop"
    if use := next_use(request, uses, step):
        function = {"name": use.tool, "arguments": json.dumps(use.arguments)}
        call = {"index": 0, "id": f"call_{step}", "type": "function", "function": function}
        message, reason = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    elif uses and uses[0].tool == "reply":
        message["content"] = uses.pop(0).arguments
    whole = {"id": f"c{step}", "created": 1, "model": "mock"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    if not request.get("stream"):
        return whole | {"object": "chat.completion", "choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": usage}
    whole["object"] = "chat.completion.chunk"
    return [
        whole | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        whole | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage},
        "[DONE]",
    ]


APIS = {"/messages": anthropic, "/responses": responses, ":streamGenerateContent": gemini, "/chat/completions": chat}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        self.server.received.append(body)
        self.server.on_request(body)
        api = next((api for ending, api in APIS.items() if self.path.split("?")[0].endswith(ending)), None)
        if not api:
            return self.send_error(404)
        answer = api(json.loads(body), self.server.uses)
        is_stream = isinstance(answer, list)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if is_stream else "application/json")
        self.end_headers()
        self.wfile.write("".join(map(event, answer)).encode() if is_stream else json.dumps(answer).encode())

    def log_message(self, *_):
        pass


def event(data):
    if isinstance(data, str):
        return f"data: {data}\n\n"
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


class Model(ThreadingHTTPServer):
    """It serves from the moment that it is made."""

    def __init__(self, uses, on_request=lambda _: None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.uses, self.on_request, self.received = uses, on_request, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


def holds_result(body):
    """Whether a request tells the model how a command of the latest prompt went."""
    request = json.loads(body)
    return results_since_prompt(request) > 0 if "input" in request else '"tool_result"' in body
