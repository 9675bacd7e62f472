"""What a sampled step shows that the watcher cannot see."""

from __future__ import annotations

from collections.abc import Iterator

from outfeed.torch._groups import Group
from outfeed.torch._model.modules import Modules
from outfeed.torch._model.parameters import Parameters
from outfeed.torch._recording.peers import Peers
from outfeed.torch._state import Options, Step


def blind_spots(
    step: Step, options: Options, modules: Modules, parameters: Parameters, peers: Peers, group: Group
) -> Iterator[tuple[str, str]]:
    """The kind of each, and a sentence for the user."""
    trained = dict.fromkeys(weight.owner.name for weight in parameters.weights if weight.name in step.local_gradients)
    if options.activations and (name := modules.unseen(trained, step.ran)) is not None:
        causes = "TorchScript runs no hooks, nor does code that was compiled before `watch`, nor a call of `forward`"
        yield "outputs", f"watch sees no output of {repr(name) if name else 'the model'} and its like. {causes}"
    if trained and options.gradients and step.saw_other_optimizer and not parameters.were_held:
        missing = "`/grad` summaries, watch/grad_norm or update ratios"
        yield "optimizer", f"watch sees no optimizer that holds the model's parameters, so it has no {missing}"
    if group.is_apart:
        effect = f"it keeps this part's tensors and norms apart, under {group.prefix!r}"
        if group.prefix is None:
            effect = "it reports only this part's faults: a run has no room for the series of every part"
        yield "ranks", f"watch cannot tell what all {group.all_ranks} ranks share, so {effect}"
    if not (step.optimized and peers.are_there):
        return
    # With a GPU, a rank's first step may be over before another rank has begun it.
    is_sure = step.index or all(held.is_cpu for _, held in parameters.all_held())
    if is_sure and not peers.all_watch(parameters.layout.sharers):
        effect = "there are no norms, and summaries cover only the shards that are watched"
        yield "shards", f"the model is sharded, and not all its ranks call `watch` with this run, so {effect}"
