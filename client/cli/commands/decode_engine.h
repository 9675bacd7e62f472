#ifndef OUTFEED_CLIENT_CLI_COMMANDS_DECODE_ENGINE_H_
#define OUTFEED_CLIENT_CLI_COMMANDS_DECODE_ENGINE_H_

#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/cpp/decoding/options.h"
#include "client/cpp/reading/client.h"
#include "decoder/service/decode_service.h"
#include "formats/encoding.h"
#include "outfeed/v1/decode.pb.h"
#include "tensor/tensor_view.h"

namespace outfeed::cli {

// Decodes emissions of one format, on a server or in this process, with the same results.
// The methods are those of Client.
class DecodeEngine {
 public:
  using Hypotheses = std::vector<v1::Hypothesis>;
  using PartialSink = absl::FunctionRef<absl::Status(const v1::DecodeStreamResponse&)>;

  // `client` must outlive the engine.
  DecodeEngine(const Client& client, EmissionFormat format)
      : client_(&client), format_(std::move(format)) {}
  // `language` names the files of a language model and a lexicon, if there are any.
  static absl::StatusOr<DecodeEngine> Local(EmissionFormat format, v1::ModelConfig language,
                                            const TextEncoding& encoding);

  absl::StatusOr<Hypotheses> Decode(const TensorView& emissions,
                                    const DecodeOptions& options) const;
  absl::StatusOr<std::vector<v1::DecodedRow>> DecodeBatch(const TensorView& batch,
                                                          const BatchLayout& layout,
                                                          const DecodeOptions& options) const;
  // Gives `show` the result after each piece.
  absl::StatusOr<Hypotheses> DecodeStream(std::span<const TensorView> pieces,
                                          const DecodeOptions& options, PartialSink show) const;
  absl::StatusOr<double> Score(const TensorView& emissions, const Transcript& transcript) const;
  absl::StatusOr<v1::Hypothesis> Align(const TensorView& emissions,
                                       const Transcript& transcript) const;

 private:
  DecodeEngine(ctc::DecodeService service, EmissionFormat format)
      : service_(std::move(service)), format_(std::move(format)) {}

  // Null if the engine is local, and decodes with `service_`.
  const Client* client_ = nullptr;
  ctc::DecodeService service_;
  EmissionFormat format_;
};

}  // namespace outfeed::cli

#endif  // OUTFEED_CLIENT_CLI_COMMANDS_DECODE_ENGINE_H_
