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
    Gap,
    Histogram,
    History,
    Point,
    RankStatus,
    RunDetails,
    RunInfo,
    Series,
    TensorStats,
)

__version__ = "0.1.0"

__all__ = [
    "Alignment",
    "AlreadyExistsError",
    "Attempt",
    "Averages",
    "Bucket",
    "Chart",
    "Client",
    "DeadlineExceededError",
    "DecodedRow",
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
    "RunDetails",
    "RunInfo",
    "Series",
    "StreamingDecoder",
    "TensorStats",
    "Token",
    "UnavailableError",
    "Word",
]
