"""Importing this fills `CASES`."""

from tests.diagnosis.cases import (  # noqa: F401
    healthy_loops,
    healthy_models,
    healthy_objectives,
    healthy_ranks,
    healthy_trainers,
    nan_backward,
    nan_forward,
    nan_loss,
    nan_update,
    silent_data,
    silent_loop,
    silent_model,
    silent_precision,
    silent_ranks,
    spikes,
    timing,
)
