"""The ranks' vote on a stop, where it has to go through the device. Gloo stands in for NCCL."""

import contextlib

from tests.support.adapters import announcements
from tests.support.jobs import Job

JOB = """
import torch, outfeed.torch._stop as stop
from torch import distributed
from tests.support.adapters import ask_to_stop

class Device(str):
    __eq__ = lambda *_: False  # The CPU, under a name that is not recognised.

rank = int(os.environ["RANK"])
distributed.init_process_group("gloo", "file://" + os.environ["MEETING"], rank=rank, world_size=2)
stop._device = lambda group: Device("cpu")
all_reduce, sent, reads = distributed.all_reduce, {}, []

def send(votes, async_op=False):
    assert async_op
    sent[votes.data_ptr()] = step, votes
    return all_reduce(votes, async_op=True)

class Reads(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if function.__name__ in ("item", "tolist", "__bool__", "__int__") and arguments[0].data_ptr() in sent:
            reads.append(step - sent[arguments[0].data_ptr()][0])
        return function(*arguments, **(keywords or {}))

distributed.all_reduce, vote = send, stop.StopVote()
with outfeed.Run(f"{NAME}{rank}") as run, Reads():
    for step in range(10):
        run.log({"loss": 1}, step)
        if (step, rank) == (3, 1):
            ask_to_stop(run)
        if request := vote.stop(run):
            break
print(step, request.reason, reads)
distributed.destroy_process_group()
"""


def test_a_vote_is_read_only_two_steps_later_and_stops_all_ranks_there(server, client, run_name, tmp_path):
    with contextlib.ExitStack() as stack:
        jobs = [Job(JOB, server.address, run_name, RANK=n, WORLD_SIZE=2, MEETING=tmp_path / "meet") for n in (0, 1)]
        for job in [stack.enter_context(job) for job in jobs]:
            assert job.line() == "5 enough [2, 2, 2, 2]"
            job.wait()
        assert [len(announcements(job.stderr)) for job in jobs] == [1, 0]
    assert [client.run(f"{run_name}{rank}").state for rank in (0, 1)] == ["stopped"] * 2
