"""The gRPC API as a program in another language would use it, with none of the client's care."""

import queue

import grpc

from outfeed._base.api import METHODS, messages


def rows(number, *logged, **fields):
    """A batch of rows, each (step, {name: value})."""
    names = list(dict.fromkeys(name for _, values in logged for name in values))
    scalars = {
        "steps": [step for step, _ in logged],
        "times_ms": [1_700_000_000_000 + number] * len(logged),
        "sizes": [len(values) for _, values in logged],
        "name_indexes": [names.index(name) for _, values in logged for name in values],
        "values": [value for _, values in logged for value in values.values()],
    }
    return messages.Batch(number=number, names=names + fields.pop("more_names", []), scalars=scalars, **fields)


class Wire:
    def __init__(self, address):
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
        self.channel = grpc.insecure_channel(address, [*options, ("grpc.use_local_subchannel_pool", 1)])

    def _stub(self, kind, method):
        descriptor = METHODS[method]
        return kind(
            f"/{descriptor.containing_service.full_name}/{method}",
            request_serializer=lambda sent: sent if isinstance(sent, bytes) else sent.SerializeToString(),
            response_deserializer=getattr(messages, descriptor.output_type.name).FromString,
        )

    def call(self, method, raw=None, /, **fields):
        request = raw or getattr(messages, METHODS[method].input_type.name)(**fields)
        return self._stub(self.channel.unary_unary, method)(request, timeout=120)

    def ingest(self, run=None, **writer):
        """Opens a stream, and says Hello unless there is no run."""
        stream = IngestStream(self._stub(self.channel.stream_stream, "Ingest"))
        if run is not None:
            stream.send(hello={"writer": {"id": "writer", "run": run, **writer}})
            stream.greeting = next(stream.responses)
        return stream

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()


class IngestStream:
    def __init__(self, stub):
        self._requests = queue.SimpleQueue()
        self.responses = stub(iter(self._requests.get, None), timeout=280)
        self.responses.add_callback(lambda: self._requests.put(None))

    def send(self, raw=None, /, **message):
        self._requests.put(raw or messages.IngestRequest(**message))

    def wait_for(self, number):
        """Returns the rejections that came with the acknowledgements."""
        rejections = []
        for response in self.responses:
            rejections += response.rejections
            if response.durable_number >= number:
                return rejections
        raise AssertionError(f"the stream ended before batch {number} was acknowledged")

    def finish(self):
        """Closes this side, and returns the remaining responses."""
        self._requests.put(None)
        return list(self.responses)
