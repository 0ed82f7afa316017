"""The official MCP client, driven by lines of JSON: mcp_client.py MODE ANSWER SERVER...

A line is [TOOL, ARGUMENTS], or ["list"], or ["sh", COMMAND], and each prints one line. "$last" in it stands for the
execution id of the last result, "$request" for its request. ANSWER is how the user answers an elicitation.
"""

import json
import os
import subprocess
import sys

import anyio
from mcp import Client, StdioServerParameters, types

MODE, ANSWER, *SERVER = sys.argv[1:]
questions, progress = [], []


async def elicit(_, params):
    questions.append(params.message)
    content = {"approve": ANSWER == "yes"}
    return types.ElicitResult(action="accept", content=content) if ANSWER in ("yes", "no") else types.ElicitResult(action=ANSWER)


async def note_progress(value, _total, message):
    progress.append([value, message])


async def main():
    server = StdioServerParameters(command=SERVER[0], args=SERVER[1:], env=dict(os.environ))
    async with Client(server, mode=MODE, elicitation_callback=None if ANSWER == "none" else elicit) as client:
        last = {}
        for line in sys.stdin:
            tool, *rest = json.loads(line.replace("$last", last.get("execution_id", "")).replace("$request", last.get("request") or ""))
            if tool == "list":
                answer = [own.name for own in (await client.list_tools()).tools]
            elif tool == "sh":
                answer = subprocess.run(rest[0], shell=True, stdin=subprocess.DEVNULL, capture_output=True).returncode
            else:
                result = await client.call_tool(tool, *rest, progress_callback=note_progress)
                answer = last = result.structured_content or {"text": result.content[0].text}
                answer.update(is_error=result.is_error, questions=questions[:], progress=progress[:])
                questions.clear()
                progress.clear()
            print(json.dumps(answer), flush=True)


anyio.run(main)
