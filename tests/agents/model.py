"""A mock of three model APIs. It asks for each of a list of shell commands in turn, and keeps what it is sent."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def anthropic(request, commands):
    tool = next((tool["name"] for tool in request.get("tools", []) if tool["name"].lower() == "bash"), None)
    step = json.dumps(request.get("messages", [])).count('"tool_result"')
    block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}, "end_turn"
    if tool and step < len(commands):
        arguments = json.dumps({"command": commands[step], "description": "A step"})
        block, reason = {"type": "tool_use", "id": f"toolu_{step}", "name": tool, "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": arguments}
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
    return sum(item.get("type") == "function_call_output" for item in items[prompt:])


def responses(request, commands):
    step = results_since_prompt(request)
    item = {"type": "message", "role": "assistant", "id": "m", "content": [{"type": "output_text", "text": "Done."}]}
    if "exec_command" in json.dumps(request.get("tools")) and step < len(commands):
        arguments = json.dumps({"cmd": commands[step]})
        call = f"call_{len(request['input'])}"
        item = {"type": "function_call", "call_id": call, "name": "exec_command", "arguments": arguments}
    return [
        {"type": "response.created", "response": {"id": f"r{step}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"r{step}"}},
    ]


def gemini(request, commands):
    step, part = json.dumps(request["contents"]).count('"functionResponse"'), {"text": "Done."}
    if request.get("tools") and step < len(commands):
        part = {"functionCall": {"name": "run_shell_command", "args": {"command": commands[step]}}}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        self.server.received.append(body)
        self.server.on_request(body)
        routes = {"/messages": anthropic, "/responses": responses, ":streamGenerateContent": gemini}
        api = next((api for ending, api in routes.items() if self.path.split("?")[0].endswith(ending)), None)
        if not api:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in api(json.loads(body), self.server.commands):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


class Model(ThreadingHTTPServer):
    def __init__(self, commands, on_request):
        super().__init__(("127.0.0.1", 0), Handler)
        self.commands, self.on_request, self.received = commands, on_request, []
        self.url = f"http://127.0.0.1:{self.server_port}"


def holds_result(body):
    """Whether a request tells the model how a command of the latest prompt went."""
    request = json.loads(body)
    return results_since_prompt(request) > 0 if "input" in request else '"tool_result"' in body
