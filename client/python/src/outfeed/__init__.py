"""Outfeed: a flight recorder for model training. `Run` logs, and `Client` queries and decodes."""

from outfeed._base.errors import (
    AlreadyExistsError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnavailableError,
)
from outfeed._callbacks import EvalCallback, LossCallback, NonFiniteLossError
from outfeed._decoding.results import Alignment, DecodedRow, Hypothesis, ModelInfo, PartialResult, Token, Word
from outfeed._decoding.stream import StreamingDecoder
from outfeed._log_buffer import LogBuffer
from outfeed._outfeed import OutfeedCallback, OutfeedQueue
from outfeed._padding import PartialBatchPaddingHandler
from outfeed._reading.client import Client
from outfeed._reading.results import (
    Attempt,
    Averages,
    Bucket,
    Chart,
    ConfigChange,
    CtcExample,
    CtcExamples,
    DeletedRun,
    Edit,
    Gap,
    Histogram,
    History,
    Point,
    RankStatus,
    RunDetails,
    RunInfo,
    Series,
    TensorStats,
    TensorSummary,
)
from outfeed._reading.watchdog import Alert, Cause, Evidence, RawTensor, SourceLine, Why
from outfeed._run import Run
from outfeed._version import __version__ as __version__

__all__ = [
    "Alert",
    "Alignment",
    "AlreadyExistsError",
    "Attempt",
    "Averages",
    "Bucket",
    "Cause",
    "Chart",
    "Client",
    "ConfigChange",
    "CtcExample",
    "CtcExamples",
    "DeadlineExceededError",
    "DecodedRow",
    "DeletedRun",
    "Edit",
    "Error",
    "EvalCallback",
    "Evidence",
    "FailedPreconditionError",
    "Gap",
    "Histogram",
    "History",
    "Hypothesis",
    "InvalidArgumentError",
    "LogBuffer",
    "LossCallback",
    "ModelInfo",
    "NonFiniteLossError",
    "NotFoundError",
    "OutfeedCallback",
    "OutfeedQueue",
    "PartialBatchPaddingHandler",
    "PartialResult",
    "PermissionDeniedError",
    "Point",
    "RankStatus",
    "RawTensor",
    "ResourceExhaustedError",
    "Run",
    "RunDetails",
    "RunInfo",
    "Series",
    "SourceLine",
    "StreamingDecoder",
    "TensorStats",
    "TensorSummary",
    "Token",
    "UnavailableError",
    "Why",
    "Word",
]
