"""Stand-ins for what a test machine lacks: an older daemon, and (when run as a program) macOS's `launchctl`."""

import contextlib
import json
import os
import plistlib
import signal
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

from tests.lab import is_running


@contextlib.contextmanager
def older_daemon(lab):
    """Version 0.0.1, which knows only `ping` and `pause`."""
    results = {"ping": {"version": "0.0.1", "pid": 1, "path": lab.env["PATH"]}, "pause": {"paused": True}}

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            method = json.loads(self.rfile.readline())["method"]
            outcome = {"result": results[method]} if method in results else {"error": {"code": -32601, "message": "?"}}
            self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": 1, "crewd": "0.0.1"} | outcome).encode() + b"\n")

    (lab.crewd_home / "run").mkdir(mode=0o700)
    with socketserver.UnixStreamServer(str(lab.crewd_home / "run/crewd.sock"), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def launchctl(verb, *args):
    """The forms in launchctl(1), and no others. As on macOS, a job outlasts its `bootout` and blocks a `bootstrap`."""
    home, domain = Path.home(), f"gui/{os.getuid()}"
    with open(home / "launchctl.calls", "a") as calls:
        print(verb, file=calls)
    job = json.loads((home / "job").read_text()) if (home / "job").exists() else None
    loaded = job and is_running(job["pid"])
    if verb == "list" and not args:
        print("PID\tStatus\tLabel\n-\t0\tcom.example.other")
        print(f"{job['pid']}\t0\t{job['label']}" if loaded else "")
        return 0
    if verb == "bootstrap" and args[0] == domain:
        if (home / "no-desktop").exists() or (home / "disabled").exists() or loaded:
            return "Bootstrap failed: 5: Input/output error"
        plist = plistlib.loads(Path(args[1]).read_bytes())
        with open(plist["StandardErrorPath"], "ab") as errors:
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": errors}
            child = subprocess.Popen(plist["ProgramArguments"], env=plist["EnvironmentVariables"], cwd="/", **streams)
        (home / "job").write_text(json.dumps({"pid": child.pid, "label": plist["Label"]}))
        return 0
    assert verb in ("enable", "print", "bootout") and args == (f"{domain}/dev.crewd.daemon",)
    if verb == "enable":
        (home / "disabled").unlink(missing_ok=True)
    elif not loaded:
        return 113
    elif verb == "bootout":
        os.kill(job["pid"], signal.SIGTERM)
    return 0


if __name__ == "__main__":
    sys.exit(launchctl(*sys.argv[1:]))
