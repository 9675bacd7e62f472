"""Training jobs with planted faults, and healthy ones, by which `./run bench diagnosis` scores the watchdog."""

import os

# The libraries read these as they are imported.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
