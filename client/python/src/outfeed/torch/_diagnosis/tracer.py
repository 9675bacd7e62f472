"""Follows non-finite values back to the operation that made them, and keeps a second run from touching the job."""

from __future__ import annotations

import contextlib
import enum
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import FrameType
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from outfeed._base.api import PHASE, ROLE, messages
from outfeed._base.stacks import Frames, blamed_frame, frames_from, source_line, stack_message
from outfeed._base.waiting import Deadline
from outfeed.torch._diagnosis import operands
from outfeed.torch._model.layouts import is_spread
from outfeed.torch._model.listening import tensors_among

_MAX_SECONDS = 120
_MAX_DESCRIBED = 256
_COPIES = ("_to_copy", "clone")  # What matters of a copy is where its values came from.
_COLLECTIVES = frozenset({"c10d", "c10d_functional", "_c10d_functional", "_c10d_functional_autograd", "_dtensor"})


class RefusalError(Exception):
    """Its text says why the step cannot be run again."""


class Blame(enum.IntEnum):
    """Of several non-finite inputs, the highest passes its origin on."""

    UNWRITTEN = 0  # Fresh memory.
    MASK = 1  # An infinity that was written on purpose.
    SUNK_MASK = 2  # A large negative number that has overflowed.
    GIVEN = 3
    MADE = 4


@dataclass(slots=True)
class Origin:
    blame: Blame
    operation: Any  # The message.
    is_buffer: bool = False  # The first run of the pass may have spoilt it.


@dataclass(slots=True)
class _Site:
    frames: Frames
    module: str


@dataclass(slots=True)
class _Memory:
    """What is known of a storage."""

    name: str  # Of the tensor if it was given, or else of the operation that last wrote it.
    role: str = ""
    is_writable: bool = True
    site: _Site | None = None
    origin: Origin | None = None
    lost_epsilon: float = 0
    is_buffer: bool = False


_NOTHING = _Memory("")


def _key(tensor: torch.Tensor) -> int | None:
    with contextlib.suppress(RuntimeError):  # It is sparse, or a subclass.
        return int(tensor.untyped_storage()._cdata)
    return None


def _has_nan(tensor: torch.Tensor) -> bool:
    return bool(tensor.isnan().any())


class Tracer(TorchDispatchMode):
    """It refuses collectives, and writes to memory that it has neither made nor been given for that.

    Attributes:
        phase, outer: the phase of what runs next, and the job's stack when that first ran.
        first: the first origin that is no mask.
        saw_foreign_graph: whether a backward pass could reach tensors of the job's.
        has_drawn: whether an operation was given a random generator, which has moved on since the first run.
    """

    def __init__(self, module_names: Mapping[int, str], base: FrameType) -> None:
        """The stack ends at `base`."""
        super().__init__()  # type: ignore[no-untyped-call]
        self.phase = "forward"
        self.outer: Frames = []
        self.first: Origin | None = None
        self.saw_foreign_graph = self.has_drawn = False
        self._module_names = module_names
        self._base = base
        self._memories: dict[int | None, _Memory] = {}
        self._leaves: set[int] = set()
        self._sites: dict[int, _Site] = {}  # By the sequence number of autograd's node.
        self._described = 0
        self._deadline = Deadline(_MAX_SECONDS)

    def give(
        self, tensor: torch.Tensor, name: str, role: str, *, is_copy: bool, is_buffer: bool = False
    ) -> torch.Tensor:
        """The caller keeps it alive."""
        if (key := _key(tensor)) is not None:
            self._memories.setdefault(key, _Memory(name, role, is_copy, is_buffer=is_buffer))
        self._leaves.add(id(tensor))
        return tensor

    def origin_of(self, tensor: torch.Tensor, site: _Site | None = None) -> Origin | None:
        """None if it is finite."""
        if operands.is_finite(tensor):
            return None
        memory = self._memories.get(_key(tensor)) or _Memory("a tensor", "other")
        if memory.origin is None:
            given = operands.describe(memory.name, tensor)
            given.role = ROLE.numbers[memory.role or "other"]
            operation = messages.Operation(phase=PHASE.numbers[self.phase], result=given)
            if site is not None:
                operation.module = site.module
                operation.stack.CopyFrom(stack_message(site.frames))
            is_mask = not (given.nan_count or given.pos_inf_count) and (given.zero_count or memory.role != "input")
            memory.origin = Origin(Blame.MASK if is_mask else Blame.GIVEN, operation, memory.is_buffer and not is_mask)
        return memory.origin

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if func.namespace in _COLLECTIVES or any(map(is_spread, tensors_among(args))):
            raise RefusalError("the pass talks to other ranks, and so cannot be run again alone")
        if not self._deadline.left():
            raise RefusalError(f"running the pass again took more than {_MAX_SECONDS} seconds")
        node = None if torch.is_grad_enabled() else torch._C._current_autograd_node()
        site = self._sites.get(node._sequence_nr()) if node is not None else None
        site = site or self._find_site()
        self._sites.setdefault(torch._C._autograd._get_sequence_nr() - 1, site)

        schema = func._schema.arguments
        inputs = dict(zip((argument.name for argument in schema), args, strict=False)) | (kwargs or {})
        for name, value in inputs.items():
            inputs[name] = self._harmless(func, name, value)
        written = [argument.name for argument in schema if argument.alias_info and argument.alias_info.is_write]
        before = {name: self._before_write(inputs.get(name)) for name in written}
        values = list(inputs.values())
        result = func(*values[: len(args)], **{name: inputs[name] for name in kwargs or ()})
        if func.is_view and func.overloadpacket is not torch.ops.aten.lift_fresh:
            return result
        outputs = tensors_among(result) or tensors_among([inputs.get(name) for name in written])
        self._follow(func, inputs | before, outputs, site, node)
        return result

    def _harmless(self, func: Any, name: str, value: Any) -> Any:
        if isinstance(value, torch.Generator):
            self.has_drawn = True
            return torch.Generator(value.device).set_state(value.get_state())
        for tensor in tensors_among([value]):
            if tensor.requires_grad and id(tensor) not in self._leaves:
                memory = self._memories.get(_key(tensor))
                self.saw_foreign_graph |= memory is None or (tensor.is_leaf and not memory.is_writable)
        # Batch norm writes these, whatever its schema says.
        if name.startswith("running_") and isinstance(value, torch.Tensor) and not func.is_view:
            return self._copy(value)
        return value

    def _before_write(self, value: Any) -> Any:
        for tensor in tensors_among([value]):
            memory = self._memories.get(_key(tensor))
            if memory is None or not memory.is_writable:
                raise RefusalError("the pass changes a tensor of the job's in place, and so cannot be run again")
        return self._copy(value) if isinstance(value, torch.Tensor) else value

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        copy, memory = tensor.detach().clone(), self._memories.get(_key(tensor)) or _Memory("a tensor", "other")
        self._memories[_key(copy)] = replace(memory, is_writable=True)
        return copy

    def _find_site(self) -> _Site:
        frame: FrameType | None = sys._getframe(1)
        frames, module = frames_from(frame, self._base), None
        while frame is not None and frame is not self._base and module is None:
            if frame.f_code.co_name == "_call_impl":
                module = self._module_names.get(id(frame.f_locals.get("self")))
            frame = frame.f_back
        return _Site(frames + self.outer, module or "")

    def _follow(self, func: Any, inputs: dict[str, Any], outputs: list[torch.Tensor], site: _Site, node: Any) -> None:
        name = func.overloadpacket.__name__.rstrip("_")
        tensors = tensors_among(list(inputs.values()))
        inherited = max((self._memories.get(_key(one), _NOTHING).lost_epsilon for one in tensors), default=0)
        for output in outputs:
            if (key := _key(output)) is None:
                continue
            memory = _Memory(name, site=site, lost_epsilon=operands.lost_epsilon(func, inputs, output, inherited))
            if name in _COPIES and (source := self._memories.get(_key(tensors[0]))) is not None:
                memory.name, memory.site = source.name, source.site
            is_shared = output.numel() * output.element_size() < output.untyped_storage().nbytes()
            if not operands.is_finite(output):
                memory.origin = self._explain(func, name, inputs, output, site, node)
            elif func._schema.is_mutable and is_shared and key in self._memories:
                continue  # The rest of the storage is as it was.
            # Some return one of their inputs, which must stay out of reach.
            if func._schema.is_mutable or all(_key(one) != key for one in tensors):
                self._memories[key] = memory

    def _explain(
        self, func: Any, name: str, inputs: dict[str, Any], output: torch.Tensor, site: _Site, node: Any
    ) -> Origin:
        overwritten: tuple[str, ...] = ("out", "self") if name in ("copy", "fill") else ("out",)
        if inputs.get("training"):
            overwritten += ("running_mean", "running_var")
        read = [value for key, value in inputs.items() if key not in overwritten]
        bad = [(origin, one) for one in tensors_among(read) if (origin := self.origin_of(one, site)) is not None]
        has_nan = _has_nan(output)
        if bad:
            # Fresh memory and buffers come last; and a NaN comes from a NaN, if there is one.
            bad = [one for one in bad if one[0].blame > Blame.UNWRITTEN and not one[0].is_buffer] or bad
            origin, carrier = max(bad, key=lambda one: (has_nan and _has_nan(one[1]), one[0].blame))
            turns_mask = has_nan and not _has_nan(carrier)
            is_whole_row = origin.blame is Blame.SUNK_MASK and operands.masked_rows(carrier, inputs.get("dim")) > 0
            if not (turns_mask and (is_whole_row or origin.blame is Blame.MASK)):
                self.first = self.first or (origin if origin.blame >= Blame.GIVEN else None)
                return origin
        blame = Blame.MADE
        if "empty" in name:
            blame = Blame.UNWRITTEN
        elif not has_nan and any(isinstance(value, float) and math.isinf(value) for value in inputs.values()):
            blame = Blame.MASK
        elif not has_nan and operands.is_sunk_mask(func, inputs, output):
            blame = Blame.SUNK_MASK
        origin = Origin(blame, self._describe(func, name, inputs, output, site, node))
        self.first = self.first or (origin if blame is Blame.MADE else None)
        return origin

    def _describe(
        self, func: Any, name: str, inputs: dict[str, Any], output: torch.Tensor, site: _Site, node: Any
    ) -> Any:
        self._described += 1
        operation = messages.Operation(
            phase=PHASE.numbers[self.phase if node is None else "backward"],
            name=name,
            node="" if node is None else node.name(),
            stack=stack_message(site.frames),
            module=site.module,
            result=operands.describe("result", output),
        )
        for key, value in inputs.items():
            for one in tensors_among([value]) or [value]:
                if (operand := operands.describe_input(func, inputs, key, one, output)) is None or len(
                    operation.operands
                ) == 8:
                    continue
                if isinstance(one, torch.Tensor) and (memory := self._memories.get(_key(one))) is not None:
                    operand.lost_epsilon, operand.made_by = memory.lost_epsilon, memory.name
                    if memory.site is not None and (line := source_line(blamed_frame(memory.site.frames))) is not None:
                        operand.made_at.CopyFrom(line)
                operation.operands.append(operand)
        if self._described <= _MAX_DESCRIBED:
            operands.add_findings(func, inputs, operation)
        return operation
