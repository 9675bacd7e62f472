"""`watch`: hooks a model, its parameters and its optimizers up to a run."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils.hooks import RemovableHandle

from outfeed._callbacks import check_count
from outfeed._cuda import is_capturing
from outfeed._run import Run
from outfeed.torch._hooks import Site, uncompiled
from outfeed.torch._steps import Options, StepTracker, Weight

if TYPE_CHECKING:
    from typing_extensions import Self

_never_compiled: Callable[[Any], Any] = torch.compiler.disable
_MAY_HAVE_CUDA: bool = torch.backends.cuda.is_built()  # type: ignore[no-untyped-call]
_watched: weakref.WeakKeyDictionary[nn.Module, weakref.ref[Watcher]] = weakref.WeakKeyDictionary()
_watchers: weakref.WeakSet[Watcher] = weakref.WeakSet()


def _silence_all() -> None:
    for watcher in _watchers:
        watcher._silent = True


os.register_at_fork(after_in_child=_silence_all)


def watch(
    model: nn.Module,
    run: Run | str,
    every: int = 50,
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
) -> Watcher:
    """Records a model's activations, gradients and weights while it trains.

        outfeed.torch.watch(model, run)

    The first step, and one in `every` from then on, logs full summaries, the gradient norm and the update-to-weight
    ratios. Every step takes each tensor's minimum and maximum without waiting for the device. Those of the last
    `history` steps are sent when a tensor or a loss turns non-finite. Watching a model again replaces its watcher.

    Args:
        model: may be wrapped in DistributedDataParallel or torch.compile, before or after this call.
        run: or the name of a run to open.
        include, exclude: patterns such as "encoder.layers.*.attn". One that matches a module matches all inside it.
        activations, gradients, weights: False leaves that kind out.
        output_gradients: also watches the gradient of each module's output, and not only those of its parameters.
        scaler: the GradScaler. By default those of the process are looked for, if the model may be using float16.
        step: gives the number of the step that is beginning. By default a step has the number under which the job
            logs during it, or else one more than the last.
        capture: keeps the first bad tensor on a GPU too, as is always done on the CPU. It waits for every probe.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}, not a torch.nn.Module")
    if not isinstance(run, Run | str):
        raise TypeError(f'run is a {type(run).__name__}; give an outfeed.Run, or a name such as "speech/baseline"')
    if step is not None and not callable(step):
        raise TypeError(f"step is {step!r}; give a function that returns the current step")
    every, history = check_count(every, "every", 1), check_count(history, "history", 1)
    model = _unwrapped(model)
    names = [_clean(name) for name, _ in model.named_modules()]
    chosen = set(names) if include is None else _matching(names, include)
    if include is not None and not chosen:
        raise ValueError(f"include is {include!r}, which matches no module; their names are like {names[1:6]}")
    if (earlier := _watched.get(model, lambda: None)()) is not None:
        earlier.remove()
    run = Run(run) if isinstance(run, str) else run
    chosen -= _matching(names, exclude)
    sees_all = activations and chosen == set(names)
    options = Options(
        every, activations, gradients, output_gradients, weights, scaler, step, history, capture, sees_all
    )
    watcher = Watcher(model, run, options, chosen)
    _watched[model] = weakref.ref(watcher)
    return watcher


def _unwrapped(model: nn.Module) -> nn.Module:
    if isinstance(model, nn.parallel.DistributedDataParallel | nn.DataParallel):
        return _unwrapped(model.module)
    inner = model._modules.get("_orig_mod")
    return model if inner is None else _unwrapped(inner)


def _clean(name: str) -> str:
    """Without the parts that wrappers add, so that a name is the same with and without them."""
    wrappers = ("_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module")
    return ".".join(part for part in name.split(".") if part not in wrappers)


def _matching(names: Sequence[str], patterns: str | Iterable[str]) -> set[str]:
    listed = [patterns] if isinstance(patterns, str) else list(patterns)
    return {name for name in names if any(fnmatchcase(name, p) or fnmatchcase(name, f"{p}.*") for p in listed)}


class Watcher:
    """What `watch` returns. It goes on until `remove`, the end of a `with` block, or the closing of its run.

    Attributes:
        run: where it logs.
    """

    def __init__(self, model: nn.Module, run: Run, options: Options, chosen: set[str]) -> None:
        self.run = run
        self._model = weakref.ref(model)
        self._chosen = chosen
        self._activations = options.activations
        self._output_gradients = options.output_gradients
        self._tracker = StepTracker(run, options, self._find_weights)
        self._silent = False  # Once it is removed, and in a forked child.
        _watchers.add(self)
        self._in_training_pass = False
        self._sites: list[Site] = []
        self._handles: list[RemovableHandle] = []
        self._weights: dict[int, Weight] = {}
        self._unhooked = [
            Weight(_clean(name), tensor, _clean(name.rpartition(".")[0]) in chosen)
            for name, tensor in model.named_parameters()
        ]
        self._hook_modules(model)
        self._find_weights()
        self._handles.append(register_optimizer_step_pre_hook(_never_compiled(self._before_optimizer)))
        self._handles.append(register_optimizer_step_post_hook(_never_compiled(self._after_optimizer)))
        self._follower = _Follower(self)
        run._writer.followers += (self._follower,)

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
        self._silent = True
        for handle in self._handles:
            handle.remove()
        for site in self._sites:
            site.silence()
        self._weights, self._unhooked = {}, []
        writer = self.run._writer
        writer.followers = tuple(follower for follower in writer.followers if follower is not self._follower)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def _guarded(self, action: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
        """Trouble in a hook must not end the training."""
        if self._silent:
            return
        try:
            if _MAY_HAVE_CUDA and is_capturing():
                self.run._writer.warner.once("graph", "watch leaves out a CUDA graph, since its replays run no hooks")
            else:
                action(*arguments, **keywords)
        except Exception as error:
            what = repr(arguments[0]) if arguments and isinstance(arguments[0], str) else "something"
            self.run._writer.warner.once(("watch", what, type(error)), f"watch left out {what}: {error}")

    def _hook_modules(self, model: nn.Module) -> None:
        order, named = torch.zeros(1, device="cpu"), set()
        # Innermost first, so that of a wrapper and what it wraps, which have one name, only the latter is hooked.
        for path, module in reversed(list(model.named_modules())):
            name = _clean(path)
            if isinstance(module, torch.jit.ScriptModule) or name in named:  # The former takes no hooks.
                continue
            named.add(name)
            self._sites.append(site := Site(name, self._on_module, order))
            if name in self._chosen and (self._activations or self._output_gradients):
                self._handles.append(module.register_forward_hook(site.output))
            if not name:
                self._handles.append(module.register_forward_pre_hook(site.enter, with_kwargs=True))
                self._handles.append(module.register_forward_hook(site.leave, always_call=True))

    def _find_weights(self) -> list[Weight]:
        """Hooks those that have been unfrozen, or that a lazy module has made, since the last call."""
        waiting = []
        for weight in self._unhooked:
            if not nn.parameter.is_lazy(weight.tensor):
                self._weights[id(weight.tensor)] = weight
            if id(weight.tensor) in self._weights and weight.tensor.requires_grad:
                hook = functools.partial(self._on_accumulated, weight)
                self._handles.append(weight.tensor.register_post_accumulate_grad_hook(uncompiled(hook)))  # type: ignore[no-untyped-call]
            else:
                waiting.append(weight)
        self._unhooked = waiting
        return list(self._weights.values())

    def _on_module(
        self, event: str, module: str, tensors: list[tuple[str, torch.Tensor]], training: bool, compiled: bool
    ) -> None:
        # Inside torch.func's transforms, such as vmap, a tensor stands for values that must not escape.
        if self.run._writer.queue.closed or torch._C._functorch.maybe_current_level() is not None:
            return
        # Activation checkpointing runs modules again during the backward pass.
        recomputing = torch._C._current_graph_task_id() != -1
        if event != "output" and not recomputing:
            self._in_training_pass = training and event == "enter"
        if event == "leave" or not (training or self._in_training_pass):
            return
        if not (recomputing or (event == "output" and self._in_training_pass and self._tracker.in_forward)):
            self._guarded(self._tracker.on_forward, new_pass=event == "enter" or not self._in_training_pass)
        if module not in self._chosen:
            return
        stem, role = ("input", "input") if event == "enter" else ("output", "activation")
        for path, tensor in tensors:
            name = f"{module}/{stem}{path}" if module else f"{stem}{path}"
            if self._activations and not recomputing:
                self._guarded(self._tracker.on_activation, name, role, tensor)
            if compiled:
                self._tracker.recorder.forget_last()
            elif self._output_gradients and event == "output" and tensor.grad_fn is not None:
                tensor.register_hook(_GradientHook(self, f"{name}/grad"))  # type: ignore[no-untyped-call]

    def _on_accumulated(self, weight: Weight, _: torch.Tensor) -> None:
        if not self.run._writer.queue.closed:
            self._guarded(self._tracker.on_local_gradient, weight)

    def _weights_of(self, optimizer: Any) -> list[Weight]:
        found = (self._weights.get(id(tensor)) for group in optimizer.param_groups for tensor in group["params"])
        return [weight for weight in found if weight is not None]

    def _before_optimizer(self, optimizer: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        if self.run._writer.queue.closed or not (weights := self._weights_of(optimizer)):
            return None
        closure = arguments[1] if len(arguments) > 1 else keywords.get("closure")
        if not callable(closure):
            self._guarded(self._tracker.before_update, weights, optimizer)
            return None

        # The gradients do not exist until the optimizer has called the closure, which it may do many times.
        def closure_then_look() -> Any:
            loss = closure()
            self._tracker.in_closure = True
            self._guarded(self._tracker.before_update, weights, optimizer)
            return loss

        self._tracker.in_closure = False
        if len(arguments) > 1:
            return (arguments[0], closure_then_look, *arguments[2:]), keywords
        return arguments, {**keywords, "closure": closure_then_look}

    def _after_optimizer(self, optimizer: Any, arguments: Any, keywords: Any) -> None:
        if self.run._writer.queue.closed:
            self._weights, self._unhooked = {}, []  # This hook is global, and must not keep the model alive.
        elif weights := self._weights_of(optimizer):
            self._tracker.in_closure = False
            self._guarded(self._tracker.after_update, weights)


class _GradientHook:
    __torch_unserializable__ = True  # Saving the tensor leaves the hook out, and need not warn of that.

    def __init__(self, watcher: Watcher, name: str) -> None:
        self._watcher = watcher
        self._name = name

    def __call__(self, gradient: torch.Tensor | None) -> None:
        if gradient is not None:
            self._watcher._guarded(self._watcher._tracker.on_output_gradient, self._name, gradient)


class _Follower:
    """Hears of the job's own calls to the run."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def on_log(self, values: Mapping[Any, Any], step: Any, epoch: Any) -> None:
        self._watcher._guarded(self._watcher._tracker.on_log, values, step, epoch)

    def settle(self) -> None:
        self._watcher._guarded(self._watcher._tracker.settle)
