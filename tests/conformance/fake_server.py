"""An ingest service on loopback that records what it is sent, and answers as a test tells it to."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import grpc

from tests.support.wire import messages


@dataclass
class Stream:
    number: int  # From 1.
    requests: object
    context: grpc.ServicerContext
    hello: object
    token: str | None
    batches: list = field(default_factory=list)
    end: object = None

    def greeting(self, **fields):
        return messages.IngestResponse(run_id="0123", **fields)

    def accept(self):
        """The responses of a server that takes all."""
        yield self.greeting()
        data = b""
        for request in self.requests:
            data += request.part.data
            if data and len(data) == request.part.total_bytes:
                self.batches.append(messages.Batch.FromString(data))
                data = b""
                yield messages.IngestResponse(durable_number=request.part.number)
            elif request.HasField("end"):
                self.end = request.end
                yield messages.IngestResponse(durable_number=len(self.batches), ended=True)


class FakeServer:
    """`answer` is given each Stream, and yields the responses."""

    def __init__(self, answer=Stream.accept):
        self.streams = []
        self._answer = answer
        self._pool = ThreadPoolExecutor(4)
        method = grpc.stream_stream_rpc_method_handler(
            self._ingest, messages.IngestRequest.FromString, messages.IngestResponse.SerializeToString
        )
        handler = grpc.method_handlers_generic_handler("outfeed.v1.IngestService", {"Ingest": method})
        self._server = grpc.server(self._pool, [handler], options=[("grpc.max_receive_message_length", -1)])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(grace=60).wait()  # Or else gRPC would print a complaint in the job.
        self._pool.shutdown()

    def _ingest(self, requests, context):
        token = dict(context.invocation_metadata()).get("authorization")
        stream = Stream(len(self.streams) + 1, requests, context, next(requests).hello, token)
        self.streams.append(stream)
        yield from self._answer(stream)
