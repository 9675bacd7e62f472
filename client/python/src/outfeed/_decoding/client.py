"""The decoding half of `Client`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from outfeed._base.errors import InvalidArgumentError
from outfeed._decoding import requests, results
from outfeed._decoding.requests import Batch, Format, Settings
from outfeed._decoding.results import Alignment, DecodedRow, Hypothesis, ModelInfo
from outfeed._decoding.stream import StreamingDecoder, decode_in_pieces
from outfeed._transport.connection import Connection

if TYPE_CHECKING:
    from typing_extensions import Unpack


class DecodingClient:
    """Emissions may be a numpy array, a tensor of any framework or nested lists, in any float dtype.

    `timeout`, in seconds, replaces the client's. When it passes, the server stops the work.
    """

    _connection: Connection

    def decode(self, emissions: Any, *, timeout: float | None = None, **settings: Unpack[Settings]) -> list[Hypothesis]:
        """The most probable transcriptions of CTC emissions of shape [frames, classes], best first.

            best = client.decode(logits, kind="logits", blank=0, vocabulary="-abc")[0]
            print(best.text, best.log_prob, best.words)

        Give `kind` and `blank`, or a `model`: a wrong guess would decode garbage silently.

        Args:
            kind: "logits", "log_probs" or "probs".
            blank: The blank's class. A negative one counts from the end.
            vocabulary: A token for each class, as a list, a string of characters or {token: class}.
            vocabulary_style: "characters", "delimited", "sentence_piece" or "word_piece"; else told from the tokens.
            model: A model in the server's config, which supplies the above, a language model and a lexicon.
            method: "beam" (the default), "greedy" or "tensorflow".
            beam_width: How many prefixes are kept; 16 by default.
            top_paths: The most hypotheses to return; 1 by default.
            hotwords: {text: weight}. The weight is added to the score whenever the text occurs in full.
            rescore: Makes each `log_prob` the exact sum over all alignments, and ranks again.
            lm_weight, word_score, unknown_word_score: The language model's terms in the score.
            token_min_log_prob, beam_threshold, blank_skip_prob, settle_frames: Pruning, which is off by default.
        """
        fields = requests.settings_fields(settings)
        array = requests.emissions_array(emissions)
        if array.nbytes > requests.MAX_EMISSION_BYTES:
            return decode_in_pieces(self._connection, array, fields, timeout)
        return results.hypotheses(self._connection.call("Decode", timeout, emissions=array.to_message(), **fields))

    def decode_batch(
        self,
        batch: Any,
        *,
        lengths: Any = None,
        valid_rows: int | None = None,
        mask: Any = None,
        time_major: bool = False,
        timeout: float | None = None,
        **settings: Unpack[Settings],
    ) -> list[DecodedRow]:
        """Decodes [rows, frames, classes] in parallel, and returns what `decode` would for each row.

            rows = client.decode_batch(logits, lengths=lengths, valid_rows=29, kind="logits", blank=0)
            labels = [row[0].labels for row in rows if not row.padding]

        `lengths` gives each row's real frames. Rows past `valid_rows`, or where `mask` is false, are padding. With
        `time_major` the shape is [frames, rows, classes]. A row with bad values or a bad length fails alone: it is
        empty, and its `error` says why. A batch too large for one message takes several calls, each with `timeout`.
        """
        fields = requests.settings_fields(settings)
        whole = Batch.of(batch, lengths, valid_rows, mask, time_major)
        rows, size = len(whole.real), whole.emissions.nbytes
        if size <= requests.MAX_EMISSION_BYTES:
            return self._decode_rows(whole, fields, timeout)
        if step := requests.MAX_EMISSION_BYTES * rows // size:
            parts = (whole.rows(start, start + step) for start in range(0, rows, step))
            return [row for part in parts for row in self._decode_rows(part, fields, timeout)]
        # A batch of no rows checks the settings, whose faults are no single row's.
        self._decode_rows(whole.rows(0, 0), fields, timeout)
        return [self._decode_long_row(whole, row, fields, timeout) for row in range(rows)]

    def decode_stream(self, *, timeout: float | None = None, **settings: Unpack[Settings]) -> StreamingDecoder:
        """Starts to decode frames that arrive in pieces. `timeout` is for the whole stream, and none by default."""
        return StreamingDecoder(self._connection, requests.settings_fields(settings), timeout)

    def score(self, emissions: Any, labels: Any, *, timeout: float | None = None, **form: Unpack[Format]) -> float:
        """log P(labels), summed over all alignments: minus the CTC loss, and -inf if there is no alignment.

        With a vocabulary, `labels` may be text.
        """
        return float(self._call_with_transcript("Score", emissions, labels, form, timeout).log_prob)

    def align(self, emissions: Any, labels: Any, *, timeout: float | None = None, **form: Unpack[Format]) -> Alignment:
        """The frames of each label in their most probable alignment. With a vocabulary, `labels` may be text.

            for word in client.align(logits, "hello world", model="english").words:
                print(word.text, word.start_frame, word.end_frame)

        It is an error if the labels cannot be aligned, as when there are too few frames.
        """
        reply = self._call_with_transcript("Align", emissions, labels, form, timeout)
        return Alignment(results.hypothesis(reply.alignment))

    def models(self) -> list[ModelInfo]:
        """The models in the server's config."""
        return [results.model_info(model) for model in self._connection.call("ListModels").models]

    def decode_limits(self) -> dict[str, int]:
        """The largest input that the server takes: {"max_frames": ..., "max_classes": ..., ...}."""
        return {key.name: value for key, value in self._connection.call("ListModels").limits.ListFields()}

    def _decode_rows(self, batch: Batch, fields: dict[str, Any], timeout: float | None) -> list[DecodedRow]:
        reply = self._connection.call("DecodeBatch", timeout, batch=batch.to_message(), **fields)
        return [results.decoded_row(row) for row in reply.rows]

    def _decode_long_row(self, batch: Batch, row: int, fields: dict[str, Any], timeout: float | None) -> DecodedRow:
        if not batch.real[row]:
            return DecodedRow(padding=True)
        length, frames = batch.lengths[row], batch.emissions.shape[1]
        if not 0 <= length <= frames:
            return DecodedRow(error=f"the row's length is {length}, but must be from 0 to the batch's {frames} frames")
        try:
            emissions = requests.sliced(batch.emissions, (row, slice(length)))
            return DecodedRow(decode_in_pieces(self._connection, emissions, fields, timeout))
        except InvalidArgumentError as error:
            return DecodedRow(error=str(error))

    def _call_with_transcript(
        self, method: str, emissions: Any, labels: Any, form: Format, timeout: float | None
    ) -> Any:
        fields = {"format": requests.format_message(form), "transcript": requests.transcript_message(labels)}
        array = requests.emissions_array(emissions)
        if array.nbytes > requests.MAX_EMISSION_BYTES:
            raise InvalidArgumentError(
                f"the emissions take {array.nbytes / 2**20:.1f} MiB, and {method.lower()} takes at most "
                f"{requests.MAX_EMISSION_BYTES / 2**20:.0f} MiB; split the input, or use float16"
            )
        return self._connection.call(method, timeout, emissions=array.to_message(), **fields)
