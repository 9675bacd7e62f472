"""The messages and methods of the gRPC API.

They are built from a descriptor set in a private pool. Unlike generated code, that works with every protobuf
runtime since 4.25, so the client installs beside any framework.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from importlib import resources
from types import SimpleNamespace
from typing import Any, TypeVar

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

BINS_PER_OCTAVE = 32  # Of a tensor summary's histogram.

_PACKAGE = "outfeed.v1"
_Result = TypeVar("_Result")

_files = descriptor_pb2.FileDescriptorSet.FromString((resources.files("outfeed") / "_api.binpb").read_bytes()).file
_pool = descriptor_pool.DescriptorPool()
for _file in _files:
    _pool.AddSerializedFile(_file.SerializeToString())

METHODS: dict[str, Any] = {
    method.name: _pool.FindMethodByName(f"{_PACKAGE}.{service.name}.{method.name}")
    for file in _files
    for service in file.service
    for method in service.method
}


def _classes(descriptors: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    for descriptor in descriptors:
        yield descriptor.full_name.removeprefix(f"{_PACKAGE}."), message_factory.GetMessageClass(descriptor)
        yield from _classes(descriptor.nested_types)


# Classes by name: `messages.Batch(number=1)`. All are made now and kept. Left until a thread needs them, they can crash
# protobuf, and the job with it.
messages: Any = SimpleNamespace()
for _file in _files:
    vars(messages).update(_classes(_pool.FindFileByName(_file.name).message_types_by_name.values()))


def from_message(kind: type[_Result], message: Any, /, **fields: Any) -> _Result:
    """A dataclass with these fields, whose others are the message's of the same names."""
    for name in vars(kind)["__dataclass_fields__"]:
        if name not in fields:
            fields[name] = getattr(message, name)
    result = object.__new__(kind)  # A reply may hold tens of thousands, and a frozen class's __init__ is slow.
    vars(result).update(fields)
    return result


def optional(message: Any, field: str) -> Any:
    return getattr(message, field) if message.HasField(field) else None


class Enum:
    """An enum of the API under the names that users see: RUN_STATE_FAILED is "failed"."""

    def __init__(self, name: str) -> None:
        unspecified, *values = _pool.FindEnumTypeByName(f"{_PACKAGE}.{name}").values
        prefix = unspecified.name.removesuffix("UNSPECIFIED")
        self.numbers: dict[str, int] = {value.name.removeprefix(prefix).lower(): value.number for value in values}
        self._names = {number: name for name, number in self.numbers.items()}

    def number(self, name: str, argument: str) -> int:
        """Raises a ValueError that speaks of `argument` and lists the choices."""
        if not isinstance(name, str) or name not in self.numbers:
            raise ValueError(f"{argument} is {name!r}; choose from {', '.join(map(repr, self.numbers))}")
        return self.numbers[name]

    def name(self, number: int) -> str:
        return self._names.get(number, "unknown")


DTYPE = Enum("DType")
OUTCOME = Enum("Outcome")
PHASE = Enum("Phase")
ROLE = Enum("TensorRole")
WRITER_KIND = Enum("WriterKind")
