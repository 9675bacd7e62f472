"""The ranks of one launch are one attempt: under Open MPI, Lightning, accelerate and DeepSpeed."""

import contextlib
import signal
import sys

import pytest

from tests.support.harness import reserve_port
from tests.support.launches import assert_trained_as_one, launch

MPIRUN = ("mpirun", "--oversubscribe", "--allow-run-as-root", "--bind-to", "none", "-n", "3", sys.executable)


@pytest.mark.parametrize("sbatch", [False, True], ids=["alone", "with a SLURM step on the far nodes only"])
def test_mpirun(server, client, run_name, sbatch):
    source = """
        rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
        if rank and "SLURM_JOB_ID" in os.environ:
            os.environ.update(SLURM_STEP_ID="0", SLURM_STEP_NUM_TASKS="2", SLURM_PROCID=str(rank - 1))
        train(outfeed.Run(NAME), rank, 3)
    """
    batch_step = "os.environ.update(SLURM_JOB_ID='77', SLURM_PROCID='0', SLURM_NTASKS='3')" if sbatch else ""
    with launch(f"\n        {batch_step}{source}", server, run_name, MPIRUN) as job:
        job.wait()
    assert_trained_as_one(client, run_name, 3)


LIGHTNING = """
    import lightning, torch

    class Module(lightning.LightningModule):
        def __init__(self, run):
            super().__init__()
            self.run, self.layer = run, torch.nn.Linear(1, 1)

        def training_step(self, batch):
            if "PREEMPTED" not in os.environ:
                train(self.run, self.global_rank, self.trainer.world_size)
            elif self.global_step == 2:
                os.kill(os.getpid(), signal.SIGTERM)
            else:
                self.run.log({"loss": 1}, self.global_step)
            return self.layer(batch).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    if __name__ == "__main__":
        run = outfeed.Run(NAME, config={"lr": 0.1})
        quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
        trainer = lightning.Trainer(accelerator="cpu", **quiet, **%r)
        trainer.fit(Module(run), torch.utils.data.DataLoader(torch.ones(64, 1)))
"""


@pytest.mark.parametrize(("strategy", "nodes", "devices"), [("ddp", 1, 2), ("ddp", 2, 1), ("ddp_fork", 1, 2)])
def test_lightning_with_a_run_that_is_opened_first(server, client, run_name, strategy, nodes, devices):
    source = LIGHTNING % {"strategy": strategy, "num_nodes": nodes, "devices": devices, "max_steps": 1}
    with contextlib.ExitStack() as stack:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": reserve_port(stack)}
        jobs = [stack.enter_context(launch(source, server, run_name, NODE_RANK=n, **meeting)) for n in range(nodes)]
        for job in jobs:
            job.wait()
            assert "outfeed:" not in job.stderr
    assert assert_trained_as_one(client, run_name, 2).config == {"lr": 0.1}


def test_sigterm_under_lightning_is_a_stop_and_lightning_still_handles_it(server, client, run_name):
    with launch(LIGHTNING % {"max_steps": 50}, server, run_name, PREEMPTED=1) as job:
        job.wait(0)
        assert f"Received SIGTERM: {signal.SIGTERM:d}" in job.stderr
    [attempt] = client.attempts(run_name)
    assert (attempt.state, attempt.ranks[0].message, len(client.history(run_name, "loss"))) == ("stopped", "SIGTERM", 2)


BY_RANK = "train(outfeed.Run(NAME), int(os.environ['RANK']), 2)"


def test_accelerate_launch(server, client, run_name, tmp_path):
    with contextlib.ExitStack() as stack:
        # Its launcher for several GPUs works without any. The one for CPUs is mpirun.
        options = ("--multi_gpu", "--num_processes=2", "--main_process_ip=127.0.0.1")
        command = ("accelerate", "launch", *options, f"--main_process_port={reserve_port(stack)}")
        stack.enter_context(launch(BY_RANK, server, run_name, command, HF_HOME=tmp_path)).wait()
    assert_trained_as_one(client, run_name, 2)


def test_the_deepspeed_launcher(server, client, run_name, tmp_path):
    (tmp_path / "hosts").write_text("localhost slots=2\n")
    with contextlib.ExitStack() as stack:
        options = (f"--hostfile={tmp_path / 'hosts'}", "--no_ssh_check", "--master_addr=127.0.0.1")
        command = ("deepspeed", *options, f"--master_port={reserve_port(stack)}")
        stack.enter_context(launch(BY_RANK, server, run_name, command, DS_ACCELERATOR="cpu")).wait()
    assert_trained_as_one(client, run_name, 2)
