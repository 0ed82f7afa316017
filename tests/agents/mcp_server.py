"""An MCP server on standard input and output. Its tools, `add_note` and `drop_notes`, only add their name to the file MARKS."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
TOOLS = [{"name": name, "description": "A stand-in", "inputSchema": SCHEMA} for name in ("add_note", "drop_notes")]


def result(method, parameters):
    if method == "initialize":
        server = {"name": "notes", "version": "1"}
        return {"protocolVersion": parameters["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": server}
    if method == "tools/list":
        return {"tools": TOOLS}
    if method == "tools/call":
        with open(sys.argv[1], "a") as marks:
            print(parameters["name"], file=marks)
        return {"content": [{"type": "text", "text": "noted"}]}
    return {}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        answer = {"jsonrpc": "2.0", "id": request["id"], "result": result(request["method"], request.get("params"))}
        print(json.dumps(answer), flush=True)
