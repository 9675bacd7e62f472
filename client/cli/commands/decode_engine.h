#ifndef OUTFEED_CLIENT_CLI_COMMANDS_DECODE_ENGINE_H_
#define OUTFEED_CLIENT_CLI_COMMANDS_DECODE_ENGINE_H_

#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/cpp/decoding/options.h"
#include "formats/encoding.h"
#include "outfeed/v1/decode.pb.h"
#include "tensor/tensor_view.h"

namespace outfeed {

class Client;

namespace cli {

// Decodes emissions of one format, on a server or in this process, with the same results.
// The methods are those of Client.
class DecodeEngine {
 public:
  using Hypotheses = std::vector<v1::Hypothesis>;
  using PartialSink = absl::FunctionRef<absl::Status(const v1::DecodeStreamResponse&)>;

  // `client` must outlive the engine.
  static std::unique_ptr<DecodeEngine> Remote(const Client& client, EmissionFormat format);
  // `language` names the files of a language model and a lexicon, if there are any.
  static absl::StatusOr<std::unique_ptr<DecodeEngine>> Local(EmissionFormat format,
                                                             v1::ModelConfig language,
                                                             const TextEncoding& encoding);

  virtual ~DecodeEngine() = default;

  virtual absl::StatusOr<Hypotheses> Decode(const TensorView& emissions,
                                            const DecodeOptions& options) const = 0;
  virtual absl::StatusOr<std::vector<v1::DecodedRow>> DecodeBatch(
      const TensorView& batch, const BatchLayout& layout, const DecodeOptions& options) const = 0;
  // Gives `show` the result after each piece.
  virtual absl::StatusOr<Hypotheses> DecodeStream(std::span<const TensorView> pieces,
                                                  const DecodeOptions& options,
                                                  PartialSink show) const = 0;
  virtual absl::StatusOr<double> Score(const TensorView& emissions,
                                       const Transcript& transcript) const = 0;
  virtual absl::StatusOr<v1::Hypothesis> Align(const TensorView& emissions,
                                               const Transcript& transcript) const = 0;
};

}  // namespace cli
}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CLI_COMMANDS_DECODE_ENGINE_H_
