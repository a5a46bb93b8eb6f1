"""Runs a command beside a scripted stand-in for the streaming Messages API, on the loopback interface.

usage: mock_api.py SCRIPT LOG COMMAND...

SCRIPT is JSON. Its "turns" map a prompt to the tool calls that the model makes, one a turn, before it says "Done".
LOG gets a line for each request that has one of those prompts, with the files that match "watch" at that moment.
"""

import glob
import http.server
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

PORT = 8400  # always free, since the network namespace is new


def stream(model, call):
    """The events of one reply: a tool call, or the last word."""
    if call:
        block = {"type": "tool_use", "id": f"toolu_{os.urandom(8).hex()}", "name": call["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call["input"])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done"}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{os.urandom(8).hex()}", "type": "message", "role": "assistant", "model": model}
    return [
        {"type": "message_start", "message": message | {"content": [], "stop_reason": None, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


class Api(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not request.get("stream"):
            self.send_error(404)
            return
        events = stream(request["model"], self.next_call(request))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode())

    def next_call(self, request):
        script, messages = json.loads(Path(sys.argv[1]).read_text()), request["messages"]
        prompt = next((prompt for prompt in script["turns"] if prompt in json.dumps(messages[0])), None)
        if not prompt or not request.get("tools"):  # the client's own errands, such as naming the conversation
            return None
        with open(sys.argv[2], "a") as log:
            print(json.dumps({"prompt": prompt, "files": glob.glob(script["watch"]), "messages": messages}), file=log)
        remaining = script["turns"][prompt][sum(message["role"] == "assistant" for message in messages) :]
        return remaining[0] if remaining else None

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = http.server.ThreadingHTTPServer(("127.0.0.1", PORT), Api)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.exit(subprocess.call(sys.argv[3:]))
