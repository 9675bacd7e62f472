"""What the watchdog's tests share."""

import contextlib
import http.server
import json
import math
import queue
import threading
import time

import outfeed
from tests.support.harness import Server

# The fewest losses that the default rules stop a run for, and the rules that stop it for one.
DEAD = [math.nan] * 20
AT_ONCE = [{"rule": "non_finite_loss", "patience": 1}]


def open_run(server, name, **options):
    return outfeed.Run(name, server.address, system_interval=None, **options)


def configured_server(folder, **watchdog):
    """A Server, not yet started, with these settings under `watchdog` in its config."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"watchdog": watchdog}))
    return Server(folder, "--config", folder / "config.json")


def log_losses(run, losses, name="loss", first_step=0):
    for step, loss in enumerate(losses, first_step):
        run.log({name: float(loss)}, step=step)
    assert run.flush(60)


def alerts_of(server, run):
    """Each (rule, name, step, rank)."""
    with outfeed.Client(server.address) as client:
        return [(alert.rule, alert.name, alert.step, alert.rank) for alert in client.alerts(run)]


@contextlib.contextmanager
def receiver(answer=lambda: 200, tls=None):
    """Yields its URL, and a queue of each request's (path, headers, JSON, time)."""
    received = queue.SimpleQueue()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            received.put((self.path, self.headers, body, time.monotonic()))
            self.send_response(answer())
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        if tls:
            listener.socket = tls.wrap_socket(listener.socket, server_side=True)
        threading.Thread(target=listener.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{listener.server_port}", received
        finally:
            listener.shutdown()
