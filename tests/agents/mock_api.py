"""Runs a command beside a scripted stand-in for the models' streaming APIs, on the loopback interface.

usage: mock_api.py SCRIPT LOG COMMAND...

SCRIPT is JSON. Its "turns" map a prompt to the tool calls that the model makes, one a turn, before it says "Done".
Only the Messages API makes tool calls. "meanwhile" is a command that runs while the client waits for each reply.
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


def anthropic_messages(model, call):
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


def openai_responses():
    item = {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": "Done"}]}
    return [
        {"type": "response.created", "response": {"id": "resp_1"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "resp_1"}},
    ]


def openai_chat():
    choice = {"index": 0, "delta": {"role": "assistant", "content": "Done"}, "finish_reason": "stop"}
    return [{"id": "chat_1", "object": "chat.completion.chunk", "created": 1, "model": "mock", "choices": [choice]}]


def gemini():
    return [{"candidates": [{"content": {"role": "model", "parts": [{"text": "Done"}]}, "finishReason": "STOP"}]}]


class Api(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not request.get("stream") and "streamGenerateContent" not in self.path:
            self.send_error(404)
            return
        call = self.next_call(request)
        if "/messages" in self.path:
            events = anthropic_messages(request["model"], call)
        elif "/responses" in self.path:
            events = openai_responses()
        elif "/chat/completions" in self.path:
            events = openai_chat()
        else:
            events = gemini()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def next_call(self, request):
        script = json.loads(Path(sys.argv[1]).read_text())
        messages = request.get("messages") or request.get("input") or request["contents"]
        asked = (prompt for message in messages for prompt in script["turns"] if prompt in json.dumps(message))
        prompt = next(asked, None)
        if not prompt or not request.get("tools"):  # the client's own errands, such as naming the conversation
            return None
        entry = {"prompt": prompt, "files": glob.glob(script["watch"]), "messages": messages}
        if script["meanwhile"]:
            entry["meanwhile"] = subprocess.run(script["meanwhile"], capture_output=True, text=True, cwd="/").stdout
        with open(sys.argv[2], "a") as log:
            print(json.dumps(entry), file=log)
        remaining = script["turns"][prompt][sum(message.get("role") == "assistant" for message in messages) :]
        return remaining[0] if remaining else None

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = http.server.ThreadingHTTPServer(("127.0.0.1", PORT), Api)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.exit(subprocess.call(sys.argv[3:]))
