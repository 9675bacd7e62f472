"""`watch`: hooks a model, its parameters and its optimizers up to a run."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils._python_dispatch import _disable_current_modes, _get_current_dispatch_mode_stack

from outfeed._base.arguments import check_count
from outfeed._base.cuda import is_capturing
from outfeed._run import Run
from outfeed.torch._model import tracing
from outfeed.torch._model.graphing import around_graphing
from outfeed.torch._model.hooks import CallHooks, HookSite, OutputGradientHook, SeenTensor, optimizer_hook
from outfeed.torch._model.layouts import PARTIAL
from outfeed.torch._model.listening import aside
from outfeed.torch._model.modules import Module, Modules, Selection, named_modules, unwrapped
from outfeed.torch._model.parameters import Held, Parameters
from outfeed.torch._model.weights import Leaf
from outfeed.torch._state import Options
from outfeed.torch._steps import StepTracker

if TYPE_CHECKING:
    from typing_extensions import Self

_STEPS_TO_FIRST_LOG = 1024
_count_dispatch_modes = torch._C._len_torch_dispatch_stack
_count_function_modes = torch._C._len_torch_function_stack
_MAY_HAVE_CUDA: bool = torch.backends.cuda.is_built()  # type: ignore[no-untyped-call]
_watched: weakref.WeakKeyDictionary[nn.Module, weakref.ref[Watcher]] = weakref.WeakKeyDictionary()
_watchers: weakref.WeakSet[Watcher] = weakref.WeakSet()


def _silence_all() -> None:
    for watcher in _watchers:
        watcher._silent = True


os.register_at_fork(after_in_child=_silence_all)


@contextlib.contextmanager
def _unhooked() -> Iterator[None]:
    watchers = list(_watchers)
    try:
        for watcher in watchers:
            watcher._modules.remove()
        yield
    finally:
        for watcher in watchers:
            watcher._guarded(watcher._tracker.survey)


def watch(
    model: nn.Module,
    run: Run | str,
    every: int | None = None,
    *,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] = (),
    activations: bool = True,
    gradients: bool = True,
    weights: bool = True,
    output_gradients: bool = False,
    scaler: Any = None,
    step: Callable[[], int] | None = None,
    history: int = 32,
    capture: bool = False,
    replay: bool = True,
) -> Watcher:
    """Records a model's activations, gradients and weights while it trains.

        outfeed.torch.watch(model, run)

    A sampled step logs full summaries, the gradient norms and the update-to-weight ratios. Other steps take each
    tensor's minimum and maximum without waiting for the device, though only some do for a large model on the CPU. Those
    of the last `history` steps are sent when a tensor or a loss turns non-finite. Watching a model again replaces its
    watcher.

    Args:
        model: may be wrapped, sharded or compiled, before or after this call. If it is sharded, call this on all ranks.
        run: or the name of a run to open.
        every: samples the first step, one in so many from then on, and no other. By default it is one in 50, or in
            250 for a large job on the CPU, with a few more at the start and when a tensor or a loss is unlike before.
        include, exclude: patterns such as "encoder.layers.*.attn". One that matches a module matches all inside it.
        activations, gradients, weights: False leaves that kind out.
        output_gradients: also watches the gradient of each module's output, and not only those of its parameters.
        scaler: the GradScaler. By default those of the process are looked for, if the model may be using float16.
        step: gives the number of the step that is beginning. By default a step has the number under which the job
            logs during it, on this rank or another, or else one more than the last.
        capture: keeps the first bad tensor on a GPU too, as is always done on the CPU. It waits for every probe.
        replay: False keeps it from running a step that went wrong again, which is how it finds the operation.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}, not a torch.nn.Module")
    if not isinstance(run, Run | str):
        raise TypeError(f'run is a {type(run).__name__}; give an outfeed.Run, or a name such as "speech/baseline"')
    if step is not None and not callable(step):
        raise TypeError(f"step is {step!r}; give a function that returns the current step")
    every = None if every is None else check_count(every, "every", 1)
    history = check_count(history, "history", 1)
    selection, names = Selection(include, exclude), [name for name, _ in named_modules(model)]
    if not any(map(selection.includes, names)):
        raise ValueError(f"include is {include!r}, which matches no module; their names are like {names[1:6]}")
    if (earlier := _watched.get(unwrapped(model), lambda: None)()) is not None:
        earlier.remove()
    # A job that has no run of its own seldom logs.
    patience: int | None = 0 if isinstance(run, str) else _STEPS_TO_FIRST_LOG
    run = Run(run) if isinstance(run, str) else run
    if step is not None or run._writer.identity.HasField("resume_step"):
        patience = None
    sees_all = activations and all(name in selection for name in names)
    options = Options(
        every,
        activations,
        gradients,
        output_gradients,
        weights,
        scaler,
        step,
        history,
        capture,
        replay,
        sees_all,
        patience,
    )
    watcher = Watcher(model, run, options, selection)
    _watched[unwrapped(model)] = weakref.ref(watcher)
    return watcher


class Watcher:
    """What `watch` returns. It goes on until `remove`, the end of a `with` block, or the closing of its run.

    Attributes:
        run: where it logs.
    """

    def __init__(self, model: nn.Module, run: Run, options: Options, selection: Selection) -> None:
        self.run = run
        self._activations = options.activations
        self._output_gradients = options.output_gradients
        self._silent = False  # Once it is removed, and in a forked child.
        self._in_training_pass = False
        self._first_module: Module | None = None  # Of a pass that does not go through the model's own `forward`.
        self._copies = ""  # Under tensor parallelism, those of the last output whose placements were known.
        self._updating: tuple[int, list[Held]] = 0, []  # During an optimizer's step: its id, and what it holds.
        self._gradient_hooks: dict[tuple[str, str], OutputGradientHook] = {}
        with torch.inference_mode(False):
            self._order = order = torch.zeros(1, device="cpu")
        outputs = options.activations or options.output_gradients
        calls = CallHooks(self._before_module, self._after_module)
        self._modules = Modules(
            model, selection, lambda module: HookSite(module, self._on_module, order), calls, outputs
        )
        self._modules.update()
        self._parameters = Parameters(self._modules, lambda leaf: HookSite(leaf, self._on_accumulated, order))
        self._tracker = StepTracker(run, options, self._modules, self._parameters, self._say, self._guarded)
        self._guarded(self._tracker.survey)
        self._handles = [
            register_optimizer_step_pre_hook(optimizer_hook(self._before_optimizer)),
            register_optimizer_step_post_hook(optimizer_hook(self._after_optimizer)),
        ]
        self._observer = _Observer(self)
        run._writer.observers += (self._observer,)
        _watchers.add(self)
        self._guarded(around_graphing, _unhooked)
        tracing.listeners.add(self._observer)

    @property
    def epoch(self) -> int | None:
        """That of the steps to come: the last that the job logged, or that was set here."""
        return self._tracker.epoch

    @epoch.setter
    def epoch(self, epoch: int | None) -> None:
        self._tracker.epoch = None if epoch is None else check_count(epoch, "epoch")

    def remove(self) -> None:
        """Logs what it still holds, and takes every hook off. The run stays open."""
        self._guarded(self._tracker.end_step)
        self._guarded(self._tracker.settle)
        self._guarded(self._tracker.diagnosis.remove)
        self._silent = True
        for handle in self._handles:
            handle.remove()
        self._modules.remove()
        self._parameters.remove()
        writer = self.run._writer
        writer.observers = tuple(observer for observer in writer.observers if observer is not self._observer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def _say(self, kind: str, message: str) -> None:
        if not (self._silent or self.run._writer.queue.closed):
            self.run._writer.warner.once(("watch", kind), message)

    def _guarded(self, action: Callable[..., None], *arguments: Any) -> None:
        """Trouble in a hook must not end the training."""
        if self._silent:
            return
        try:
            if _MAY_HAVE_CUDA and is_capturing():
                self._say("graph", "watch leaves out a CUDA graph, since its replays run no hooks")
            elif _count_dispatch_modes():
                aside(_under_dispatch_modes, (action, arguments))
            elif _count_function_modes():
                aside(action, arguments)
            else:
                action(*arguments)
        except Exception as error:
            what = repr(arguments[0]) if arguments and isinstance(arguments[0], str) else "something"
            self.run._writer.warner.once(("watch", what, type(error)), f"watch left out {what}: {error}")

    def _before_module(self, module: nn.Module, arguments: Any, keywords: Any) -> None:
        if not self.run._writer.queue.closed:
            self._guarded(self._tracker.diagnosis.before_module, module, arguments, keywords)

    def _after_module(self, module: nn.Module, output: Any) -> None:
        if not self.run._writer.queue.closed:
            self._guarded(self._tracker.diagnosis.after_module, module, output)

    def _on_module(self, module: Module, event: str, tensors: list[SeenTensor], training: bool, compiled: bool) -> None:
        # Inside torch.func's transforms, such as vmap, a tensor stands for values that must not escape.
        if self.run._writer.queue.closed or torch._C._functorch.maybe_current_level() is not None:
            return
        tracker = self._tracker
        # Activation checkpointing runs modules again during the backward pass.
        recomputing = torch._C._current_graph_task_id() != -1
        if recomputing or not (event == "output" and self._in_training_pass and tracker.in_forward):
            if not recomputing:
                tracker.diagnosis.monitor.beats += 1
                if event == "enter" and training:
                    tracker.diagnosis.inputs = [tensor for _, tensor, _ in tensors]
                self._follow_passes(module, event, training)
            if event == "leave" or not (training or self._in_training_pass):
                return
        if tracker.ran is not None and event == "output":
            tracker.ran[module.name] = None
            self._follow_tensor_parallelism(module, tensors)
        if not module.chosen:
            return
        stem, kind = ("input", "input") if event == "enter" else (module.output_name, "activation")
        for path, tensor, own_copies in tensors:
            name, copies = stem + path, self._copies if own_copies is None else own_copies
            if self._activations and not recomputing:
                self._guarded(tracker.on_activation, name, kind, tensor, copies)
            if compiled:
                tracker.recorder.forget_last()
            if self._output_gradients and event == "output":
                self._guarded(self._hook_output, f"{name}/grad", tensor, copies, compiled)

    def _follow_passes(self, module: Module, event: str, training: bool) -> None:
        tracker = self._tracker
        if event == "leave":
            if self._in_training_pass:
                self._guarded(tracker.after_forward)
            self._in_training_pass = False
        elif event == "enter":
            self._in_training_pass = training
            if training:
                self._guarded(tracker.on_forward, True)
                self._copies = self._modules.input_copies or ""
        elif self._in_training_pass:
            self._guarded(tracker.on_forward, False)
        elif training:
            if not tracker.in_forward or module is self._first_module:
                is_new = module is self._first_module
                if not tracker.recorder.is_full:
                    self._first_module = module
                self._guarded(tracker.on_forward, is_new)
            if self._parameters.waiting:
                self._guarded(self._parameters.hook_waiting)

    def _follow_tensor_parallelism(self, module: Module, tensors: list[SeenTensor]) -> None:
        if self._modules.input_copies is not None:
            for copies in (module.copies, *(copies for _, _, copies in tensors)):
                if copies is not None and copies != PARTIAL:
                    self._copies = copies

    def _hook_output(self, name: str, tensor: torch.Tensor, copies: str, compiled: bool) -> None:
        if not compiled and tensor.grad_fn is not None:
            if (key := (name, copies)) not in self._gradient_hooks:
                self._gradient_hooks[key] = OutputGradientHook(HookSite(key, self._on_output_gradient, self._order))
            tensor.register_hook(self._gradient_hooks[key])  # type: ignore[no-untyped-call]

    def _on_output_gradient(self, key: tuple[str, str], event: str, tensors: list[SeenTensor], *flags: bool) -> None:
        if torch._C._functorch.maybe_current_level() is None:
            for _, gradient, copies in tensors:
                self._guarded(self._tracker.on_output_gradient, key[0], gradient, key[1] if copies is None else copies)

    def _on_accumulated(
        self, leaf: Leaf, event: str, tensors: list[SeenTensor], training: bool, compiled: bool
    ) -> None:
        if tensors and self._tracker.needs_gradient(leaf) and not self.run._writer.queue.closed:
            self._guarded(self._tracker.on_local_gradient, leaf, tensors[0][1], compiled)

    def _before_optimizer(self, optimizer: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        if self.run._writer.queue.closed:
            return None
        closure = arguments[1] if len(arguments) > 1 else keywords.get("closure")
        if not callable(closure):
            self._guarded(self._before_update, optimizer, keywords)
            return None

        # The gradients do not exist until the optimizer has called the closure, which it may do many times.
        def closure_then_look() -> Any:
            loss = closure()
            self._guarded(self._before_update, optimizer, keywords, True)
            return loss

        self._tracker.in_closure = False
        if len(arguments) > 1:
            return (arguments[0], closure_then_look, *arguments[2:]), keywords
        return arguments, {**keywords, "closure": closure_then_look}

    def _before_update(self, optimizer: Any, keywords: dict[str, Any], in_closure: bool = False) -> None:
        weights = self._parameters.held_by(optimizer)
        # Under `functional_call`, the forward pass had other parameters.
        if (not weights or self._tracker.ran is not None) and self._parameters.have_changed():
            self._parameters.update()
            weights = self._parameters.held_by(optimizer)
        if weights:
            self._updating = id(optimizer), weights
            self._tracker.in_closure |= in_closure
            self._tracker.before_update(weights, optimizer, keywords.get("grad_scale"))
        else:
            self._tracker.on_other_optimizer(optimizer)

    def _after_optimizer(self, optimizer: Any, arguments: Any, keywords: Any) -> None:
        if not self.run._writer.queue.closed:
            self._guarded(self._after_update, optimizer)

    def _after_update(self, optimizer: Any) -> None:
        (known, weights), self._updating = self._updating, (0, [])
        if weights := weights if known == id(optimizer) else self._parameters.held_by(optimizer):
            self._tracker.in_closure = False
            self._tracker.after_update(weights, optimizer)


def _under_dispatch_modes(action: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    modes = _get_current_dispatch_mode_stack()
    if not any(mode.is_infra_mode() for mode in modes):  # Those trace the model, or run it on tensors without values.
        # Selective checkpointing expects the recomputation to run the same operators.
        is_checkpointed = any(type(mode).__module__ == "torch.utils.checkpoint" for mode in modes)
        with _disable_current_modes() if is_checkpointed else contextlib.nullcontext():
            action(*arguments)


class _Observer:
    """Hears of the job's own calls to the run, and from the compiler."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def on_log(self, values: Mapping[Any, Any], step: Any, epoch: Any) -> None:
        watcher = self._watcher
        watcher._guarded(watcher._tracker.on_log, values, watcher.run._writer.step if step is None else step, epoch)

    def settle(self) -> None:
        self._watcher._guarded(self._watcher._tracker.settle)
        self._watcher._guarded(self._watcher._tracker.diagnosis.stop_listening)

    def before_tracing(self) -> None:
        with _disable_current_modes():
            self._watcher._guarded(self._watcher._modules.update)

    def say(self, kind: str, message: str) -> None:
        self._watcher._say(kind, message)
