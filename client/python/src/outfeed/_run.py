"""`Run`: what a training job logs to."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from time import time_ns
from types import TracebackType
from typing import TYPE_CHECKING, Any

from outfeed._base.api import ROLE, messages
from outfeed._base.arguments import check_integer, check_name, listed
from outfeed._base.arrays import DeviceArray, estimate_bytes, is_on_host, snapshot, to_array
from outfeed._base.rules import Rules, rules_json
from outfeed._base.text import valid_text
from outfeed._base.warner import Tally
from outfeed._decoding.requests import Settings as DecodeSettings
from outfeed._decoding.requests import settings_fields
from outfeed._logging import launch
from outfeed._logging.description import Description, config_values
from outfeed._logging.entries import DeviceRow, Padding, TensorEntry
from outfeed._logging.evaluations import CtcEntry, PredictionsEntry, take_references
from outfeed._logging.identity import WriterSettings, first_identity
from outfeed._logging.lifecycle import DEFAULT_TIMEOUT, OpenRun, open_runs
from outfeed._logging.queue import ROW_OVERHEAD
from outfeed._logging.values import PLAIN_TYPES, Number, take_number, take_values
from outfeed._spool.outbox import Limits
from outfeed._transport.addresses import host_name
from outfeed._transport.connection import named_server
from outfeed._transport.trust import DEFAULT_SERVER

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_IN_FLIGHT: Any = object()  # The default of `close`'s error.


class Run(OpenRun):
    """Logs one process's part of a run. No method waits for the network or the disk, except `flush` and `close`.

        with outfeed.Run("speech/baseline", config={"lr": 3e-3}) as run:
            for step, batch in enumerate(loader):
                run.log({"loss": train(batch)}, step=step, count=len(batch))
                if run.should_stop:
                    break

    Only the constructor raises, for a wrong argument. Any other trouble is reported once, to the "outfeed" logger.
    A run may be used from any thread, and from a child process that inherits it or is given it as an argument. Such a
    child may end without notice, so its calls do write the spool.

    Args:
        name: "project/name". A job that starts later than its first step resumes the run of that name.
        server: "host:port"; by default OUTFEED_SERVER, or else 127.0.0.1:7411 if this user or root holds it.
        config: a dict, dataclass or argparse.Namespace.
        rank, world_size, attempt_id: by default from torch.distributed (even if initialised later) or the launcher.
        resume_step: hides what earlier attempts logged from this step onward.
        side_job: for an evaluation process, which hides nothing and does not change the run's state.
        rules: for the watchdog, as `set_rules` takes them.
        token: by default OUTFEED_TOKEN.
        spool_dir: where data waits for the server; by default OUTFEED_SPOOL_DIR, or else in the user's state folder.
        max_memory_bytes, max_spool_bytes: how much may wait, here and in all of `spool_dir`; 512 MiB and 4 GiB.
        system_interval: the seconds between samples of CPU, memory and GPU use, or None for no samples.
    """

    def __init__(
        self,
        name: str,
        server: str | None = None,
        config: Any = None,
        *,
        rank: int | None = None,
        world_size: int | None = None,
        attempt_id: str | None = None,
        resume_step: int | None = None,
        side_job: bool = False,
        tags: str | Iterable[str] | None = None,
        rules: Rules | None = None,
        token: str | None = None,
        spool_dir: str | os.PathLike[str] | None = None,
        max_memory_bytes: int | None = None,
        max_spool_bytes: int | None = None,
        system_interval: float | None = 15,
    ) -> None:
        kind = "side_job" if side_job else "rank"
        settings = WriterSettings(
            identity=first_identity(name, kind, rank, world_size, attempt_id, resume_step),
            server=named_server(server) or DEFAULT_SERVER,
            server_is_named=bool(named_server(server)),
            spool_root=launch.spool_root(spool_dir),
            limits=launch.limits(max_memory_bytes, max_spool_bytes),
            family_host=host_name(),
            family_pid=os.getpid(),
            kind_in_group=kind if rank is None else None,
            system_seconds=None if side_job else system_interval,
        )
        labels = [valid_text(str(tag)) for tag in listed(() if tags is None else tags)]
        self._open(settings, token, settings.identity.resume_step - 1, description := Description())
        self._writer.put(*description.add_tags(labels))
        if config is not None:
            self.update_config(config)
        if rules is not None:
            self.set_rules(rules)

    @property
    def name(self) -> str:
        return str(self._writer.identity.run)

    @property
    def rank(self) -> int:
        return int(self._writer.identity.rank)

    @property
    def world_size(self) -> int | None:
        return int(self._writer.identity.world_size) or None

    @property
    def should_stop(self) -> bool:
        """Whether the job is asked to end its training. It is up to the job to do so. The first True is announced."""
        return self.stop_reason is not None

    @property
    def stop_reason(self) -> str | None:
        """Why, or None if the job is not asked to stop."""
        return None if (stop := self._stop_alone()) is None else stop.reason

    def log(self, values: Mapping[str, Any], step: Any = None, epoch: Any = None, count: Any = 1) -> None:
        """Logs numbers, each a mean over `count` samples. Without `step`, it is one past this process's last.

            run.log({"loss": loss, "lr": 1e-3, "val": {"acc": 0.9}}, step=step)  # The last is named "val/acc".

        A number may be a one-element tensor of any framework. If that is on a device, the device is not waited for.
        """
        writer = self._writer
        queue = writer.queue
        # Between training steps the caches are cold, so each further call here costs dearly. So would keyword-only
        # arguments, whose defaults are looked up by name.
        if not (
            type(values) is dict
            and (type(step) is int or step is None)
            and (epoch is None or type(epoch) is int)
            and type(count) is int
            and not queue.closed
        ):
            return self._log_snapshots(values, step, epoch, count)
        row = values.copy()
        for value in row.values():
            if type(value) is not float and type(value) not in PLAIN_TYPES:
                return self._log_snapshots(row, step, epoch, count)
        step = writer.step = writer.step + 1 if step is None else step
        if writer.observers:
            writer.tell_observers(row, step, epoch)
        queue.items.extend((row, step, epoch, count, time_ns()))
        needed = len(row) + ROW_OVERHEAD
        queue.room -= needed  # With no call in it, no other thread comes between the read and the write.
        if queue.room < 0:
            queue.make_room()

    def log_tensor(
        self,
        name: str,
        tensor: Any,
        step: Any = None,
        *,
        epoch: Any = None,
        valid_rows: Any = None,
        mask: Any = None,
        role: str = "other",
        microbatch: int = 0,
        loss_scale: Any = None,
        step_skipped: Any = False,
    ) -> None:
        """Logs the statistics of a tensor as it is now.

            run.log_tensor("fc1/output", x, step=step, valid_rows=29, role="activation")

        Args:
            valid_rows, mask: the real rows of a padded batch: the first so many, or those flagged.
            role: "input", "activation", "gradient", "weight" or "other".
            microbatch: which pass of the step this is, under gradient accumulation.
            loss_scale, step_skipped: the loss scaler's factor, and whether it skipped this step's update.
        """
        writer = self._writer
        try:
            padding = Padding.take(valid_rows, mask)
            # Without room for a copy, a tensor in host memory is summarised before the call returns.
            in_place = not writer.queue.has_room(estimate_bytes(tensor)) and is_on_host(tensor)
            entry = TensorEntry(
                name=check_name(name),
                array=to_array(tensor) if in_place else snapshot(tensor),
                padding=padding,
                step=self._take_step(step),
                epoch=self._take_optional("epoch", epoch),
                time_ns=time_ns(),
                role=ROLE.number(role or "other", "role"),
                microbatch=check_integer(take_number(microbatch), "microbatch", lowest=0),
                loss_scale=0 if loss_scale is None else take_number(loss_scale),
                step_skipped=take_number(step_skipped),
            )
            if in_place or (not writer.queue.has_room(entry.nbytes()) and is_on_host(tensor)):
                entry.summarize()
            writer.put(entry)
        except Exception as error:
            writer.warner.skipped(name, error, Tally(tensors=1))

    def log_ctc(
        self,
        name: str,
        emissions: Any,
        references: Any,
        step: Any = None,
        *,
        epoch: Any = None,
        lengths: Any = None,
        reference_lengths: Any = None,
        valid_rows: Any = None,
        mask: Any = None,
        time_major: bool = False,
        **settings: Unpack[DecodeSettings],
    ) -> None:
        """Has the server decode a batch of [rows, frames, classes], for the series "<name>/cer" and "<name>/wer".

            run.log_ctc("eval", logits, texts, step=step, kind="logits", blank=0, lengths=lengths, vocabulary=vocab)

        All batches and ranks of a step make one point; without `step`, that is this process's last. `references` has
        a text or labels for each row, or is an array of labels padded with negative numbers or to `reference_lengths`.
        The other arguments are those of `Client.decode_batch`.
        """
        try:
            entry = CtcEntry(
                *self._take_evaluation(name, valid_rows, mask, step, epoch),
                settings=settings_fields(settings),
                emissions=snapshot(emissions),
                time_major=bool(time_major),
                lengths=None if lengths is None else snapshot(lengths),
                references=take_references(references),
                reference_lengths=None if reference_lengths is None else snapshot(reference_lengths),
            )
            self._writer.put(entry)
        except Exception as error:
            self._writer.warner.skipped(name, error, Tally(evaluations=1))

    def log_predictions(
        self,
        name: str,
        scores: Any,
        labels: Any,
        step: Any = None,
        *,
        epoch: Any = None,
        valid_rows: Any = None,
        mask: Any = None,
    ) -> None:
        """Has the server compute the area under the ROC curve from a binary classifier's scores and 0/1 labels.

        All batches and ranks of a step make one point; without `step`, that is this process's last.
        """
        try:
            common = self._take_evaluation(name, valid_rows, mask, step, epoch)
            self._writer.put(PredictionsEntry(*common, snapshot(scores), snapshot(labels)))
        except Exception as error:
            self._writer.warner.skipped(name, error, Tally(evaluations=1))

    def update_config(self, config: Any) -> None:
        """Replaces these top-level keys of the run's config."""
        writer = self._writer
        try:
            writer.put(*writer.description.update_config(config_values(config, writer.warner), time_ns()))
        except Exception as error:
            writer.warner.refused("config", f"the config was not logged: {error}", Tally())

    def set_rules(self, rules: Rules = (), *, loss_names: str | Iterable[str] = ()) -> None:
        """Replaces this attempt's watchdog rules, for what is logged from now on. A wrong one gives a warning.

        run.set_rules([{"rule": "divergence", "action": "stop"}])
        """
        try:
            self._writer.put(*self._writer.description.set_rules(rules_json(rules, loss_names)))
        except Exception as error:
            self._writer.warner.once("rules", f"the rules were not set: {error}")

    def flush(self, timeout: float | None = DEFAULT_TIMEOUT) -> bool:
        """True once all that was logged is durable on the server.

        False if that takes more than `timeout` seconds; and once, after something has been refused, dropped or lost.
        """
        self._writer.settle_observers()
        return self._writer.flush(timeout)

    def close(self, timeout: float | None = DEFAULT_TIMEOUT, *, error: BaseException | str | None = _IN_FLIGHT) -> bool:
        """Flushes and ends this writer. What is not delivered waits in the spool.

        `error` is the exception or text with which the job failed, or None if it did not. By default it is the
        exception that is on its way through a `finally`, or that an `except` clause has not dealt with; or, in
        an atexit handler or sys.excepthook, what ended the program.
        Leaving a `with` block closes the run, and so do SIGTERM and the interpreter's exit.
        """
        tracker = self._ending_tracker
        return self._close(tracker.ending_in_flight() if error is _IN_FLIGHT else tracker.ending(error), timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._close_on_exit(self._ending_tracker.ending(error))

    def __repr__(self) -> str:
        return f"<outfeed.Run {self.name!r}, rank {self.rank}, logging to {self._writer.settings.server}>"

    def __reduce__(self) -> tuple[Any, ...]:
        writer, settings = self._writer, self._writer.settings
        state = {
            "key": self._key,
            "writer": settings.identity.SerializeToString(),
            "server": settings.server,
            "server_is_named": settings.server_is_named,
            "spool_dir": str(settings.spool_root),
            "max_memory_bytes": int(settings.limits.memory_bytes),
            "max_spool_bytes": int(settings.limits.spool_bytes),
            "family_host": settings.family_host,
            "family_pid": settings.family_pid,
            "step": writer.step,
            "closed": writer.queue.closed,
        }
        return _join, (state,)

    def _reduce_for_process(self) -> tuple[Any, ...]:
        """What multiprocessing hands to another process, which may be a rank. Unlike a checkpoint, it is not kept."""
        join, (state,) = self.__reduce__()
        writer = self._writer
        state.update(
            token=writer.token,
            kind_in_group=writer.settings.kind_in_group,
            system_seconds=writer.settings.system_seconds,
            description=writer.description,
        )
        return join, (state,)

    def _log_snapshots(self, values: Any, step: Any, epoch: Any, count: Any) -> None:
        writer, taken = self._writer, None
        try:
            if not hasattr(values, "items"):
                raise TypeError(f'it was given a {type(values).__name__}; give a dict, as in log({{"loss": loss}})')
            taken = take_values(values, writer.warner)
            place = (self._take_step(step), self._take_optional("epoch", epoch), self._take_optional("count", count))
            row = (taken, place[0], place[1], 1 if place[2] is None else place[2], time_ns())
            writer.tell_observers(taken, place[0], place[1])
            if writer.queue.closed or DeviceArray in map(type, (*taken.values(), *place)):
                writer.put(DeviceRow(row, writer.warner))
            else:
                writer.queue.put_row(row)
        except Exception as error:
            lost = Tally(points=1 if taken is None else len(taken))
            writer.warner.refused(("log", type(error)), f"a call was not logged: {error}", lost)

    def _take_step(self, step: Any) -> Number:
        writer = self._writer
        try:
            taken = writer.step + 1 if step is None else take_number(step)
        except (TypeError, ValueError) as error:
            raise ValueError(f"its step is unusable: {error}") from None
        if not isinstance(taken, DeviceArray):
            taken = writer.step = check_integer(taken, "step")
        return taken

    def _take_evaluation(
        self, name: str, valid_rows: Any, mask: Any, step: Any, epoch: Any
    ) -> tuple[str, Padding, Number, Number | None, int]:
        step = self._writer.latest_step if step is None else self._take_step(step)
        return check_name(name), Padding.take(valid_rows, mask), step, self._take_optional("epoch", epoch), time_ns()

    def _take_optional(self, argument: str, value: Any) -> Number | None:
        try:
            return None if value is None else take_number(value)
        except (TypeError, ValueError) as error:
            self._writer.warner.once(argument, f"{argument} was left out: {error}")
            return None


ForkingPickler.register(Run, Run._reduce_for_process)


# Users' checkpoints store the name `outfeed._run._join` and the keys of `state`, so these must never change. Read a
# key that is added with a default, and keep the values plain, since a pickle would store the name of any class too.
def _join(state: Mapping[str, Any]) -> Run:
    """Unpickles a run: as itself in a process that has it open, and otherwise as a child."""
    run: Run | None = open_runs.get(state["key"])
    if run is None:
        pid = state["family_pid"]
        orphaned = pid == os.getpid() or not launch.is_running(pid)  # From a checkpoint, say.
        settings = WriterSettings(
            identity=messages.Writer.FromString(state["writer"]),
            server=state["server"],
            server_is_named=state.get("server_is_named", state["server"] != DEFAULT_SERVER),
            spool_root=Path(state["spool_dir"]),
            limits=Limits(state["max_memory_bytes"], state["max_spool_bytes"]),
            family_host="" if orphaned else state["family_host"],  # With no rank left, it delivers for itself.
            family_pid=pid,
            kind_in_group=state.get("kind_in_group"),
            system_seconds=state.get("system_seconds"),
        )
        run = Run.__new__(Run)
        run._open(settings.for_child(), state.get("token"), state["step"], state.get("description") or Description())
        if state["closed"]:
            run.close(0, error=None)
        run._follow_group()
    return run
