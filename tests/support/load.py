"""Writers whose every point is known in advance, and which remember what was acknowledged."""

import contextlib
import threading

import grpc
import numpy as np

import outfeed
from outfeed._base.api import messages
from tests.support.wire import Wire


def values_at(rank, steps):
    """Doubles that do not compress, and differ for each rank and step."""
    return np.sin(np.asarray(steps) + rank / 7)


class Writer:
    """One rank. Batch N has `rows` steps, from (N - 1) * rows on, of the series "value/RANK"."""

    def __init__(self, run, rank=0, rows=1000, tensors=False):
        self.run, self.rank, self.rows, self.tensors = run, rank, rows, tensors
        self.name = f"value/{rank}"
        self.hello = {"id": f"writer{rank}", "rank": rank, "launch_id": "launch"}
        self.acknowledged = 0

    def batch(self, number):
        steps = range((number - 1) * self.rows, number * self.rows)
        scalars = {
            "steps": steps,
            "times_ms": [1_700_000_000_000 + number] * self.rows,
            "sizes": [1] * self.rows,
            "name_indexes": [0] * self.rows,
            "values": values_at(self.rank, steps).tolist(),
        }
        batch = messages.Batch(number=number, names=[self.name, f"tensor/{self.rank}"], scalars=scalars)
        if self.tensors:
            tensor = {"dtype": "D_TYPE_FLOAT64", "shape": [64], "data": np.full(64, float(number)).tobytes()}
            batch.tensors.add(name_index=1, step=number, time_ms=1_700_000_000_000, tensor=tensor)
        return batch

    def send(self, stream, batches):
        """Sends so many more batches, each as a write of its own."""
        for number in range(self.acknowledged + 1, self.acknowledged + batches + 1):
            stream.send(batch=self.batch(number))
            stream.wait_for(number)
            self.acknowledged = number

    def write(self, server, batches, end=False):
        with Wire(server.address) as wire:
            stream = wire.ingest(self.run, **self.hello)
            self.send(stream, batches)
            if end:
                stream.send(end={})
            stream.finish()
        return self

    def stream(self, server, stop, pause):
        """Sends a batch every `pause` seconds, without waiting for answers, until `stop` is set or the server dies."""
        with Wire(server.address) as wire, contextlib.suppress(grpc.RpcError):
            stream = wire.ingest(self.run, **self.hello)
            durable = stream.greeting.durable_number
            assert durable >= self.acknowledged, f"rank {self.rank} lost batches {durable + 1} to {self.acknowledged}"

            def send(number):
                while stream.responses.is_active() and not stop.wait(pause):
                    stream.send(batch=self.batch(number))
                    number += 1
                stream.send(end={})

            # Like a client that missed the answers, it sends again what the server may well have.
            sender = threading.Thread(target=send, args=(self.acknowledged + 1,))
            sender.start()
            try:
                for response in stream.responses:
                    self.acknowledged = response.durable_number
                    if response.ended:
                        stream.finish()
            finally:
                sender.join()

    def steps(self, server):
        """The steps that the server has, once their values are checked."""
        with outfeed.Client(server.address) as client:
            history = client.history(self.run, self.name)
        np.testing.assert_array_equal(history.values, values_at(self.rank, history.steps))
        return history.steps

    def check(self, server, at_least=None):
        """The server must have whole batches from the first on, each point once. Returns how many."""
        steps = self.steps(server)
        np.testing.assert_array_equal(steps, np.arange(len(steps)))
        batches, rest = divmod(len(steps), self.rows)
        assert rest == 0
        assert batches >= (self.acknowledged if at_least is None else at_least)
        if self.tensors:
            with outfeed.Client(server.address) as client:
                stats = client.tensor_stats(self.run)[f"tensor/{self.rank}"]
            assert (stats.count, stats.max) == (64 * batches, batches)
        return batches
