"""An S3 server that is away for a while fails no command."""

import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cluster import environment

SCRIPT = (
    "import sys; from dataledger.storage.folder import Folder; print(Folder(sys.argv[1]).size('a'))"
)


@pytest.mark.soak
def test_it_is_tried_for_longer_than_arrows_six_seconds(tmp_path):
    asked = []

    class Busy(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(time.monotonic())
            self.send_response(503 if asked[-1] - asked[0] < 8 else 200)
            self.send_header("Content-Length", "7")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"s3://bucket/x?endpoint_override=127.0.0.1:{server.server_port}&scheme=http&region=us-east-1"
        env = {k: v for k, v in environment(tmp_path).items() if k != "AWS_MAX_ATTEMPTS"}
        done = subprocess.run(
            [sys.executable, "-c", SCRIPT, address], env=env, capture_output=True, text=True
        )
        server.shutdown()
    assert done.stdout == "7\n", done.stderr
