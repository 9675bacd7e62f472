"""Outfeed: a flight recorder for model training. `Run` logs, and `Client` queries and decodes."""

from outfeed._client import Client
from outfeed._decode_results import Alignment, DecodedRow, Hypothesis, ModelInfo, PartialResult, Token, Word
from outfeed._decode_stream import StreamingDecoder
from outfeed._errors import (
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
from outfeed._results import (
    Attempt,
    Averages,
    Bucket,
    Chart,
    CtcExample,
    CtcExamples,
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
from outfeed._run import Run

__version__ = "0.1.0"

__all__ = [
    "Alignment",
    "AlreadyExistsError",
    "Attempt",
    "Averages",
    "Bucket",
    "Chart",
    "Client",
    "CtcExample",
    "CtcExamples",
    "DeadlineExceededError",
    "DecodedRow",
    "Edit",
    "Error",
    "FailedPreconditionError",
    "Gap",
    "Histogram",
    "History",
    "Hypothesis",
    "InvalidArgumentError",
    "ModelInfo",
    "NotFoundError",
    "PartialResult",
    "PermissionDeniedError",
    "Point",
    "RankStatus",
    "ResourceExhaustedError",
    "Run",
    "RunDetails",
    "RunInfo",
    "Series",
    "StreamingDecoder",
    "TensorStats",
    "TensorSummary",
    "Token",
    "UnavailableError",
    "Word",
]
