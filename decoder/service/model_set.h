#ifndef OUTFEED_DECODER_SERVICE_MODEL_SET_H_
#define OUTFEED_DECODER_SERVICE_MODEL_SET_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "decoder/language/language.h"
#include "decoder/language/text_scorer.h"
#include "decoder/search.h"
#include "decoder/text/vocabulary.h"
#include "formats/encoding.h"
#include "outfeed/v1/decode.pb.h"

namespace outfeed::ctc {

// A named model, loaded.
struct Model {
  v1::ModelInfo info;
  // For the numbers of classes that the config allows, so that requests need not make their own.
  std::vector<std::shared_ptr<const Vocabulary>> vocabularies;
  std::optional<Language> language;
  LanguageWeights weights;
  Pruning pruning;
};

// The models of a config. Immutable.
class ModelSet {
 public:
  // Relative paths start from `folder`.
  static absl::StatusOr<ModelSet> Load(std::span<const v1::ModelConfig> configs,
                                       const std::filesystem::path& folder,
                                       const TextEncoding& encoding);

  std::span<const Model> all() const { return models_; }

  // Never null. NOT_FOUND lists the names that there are.
  absl::StatusOr<const Model*> Find(std::string_view name) const;

 private:
  std::vector<Model> models_;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_SERVICE_MODEL_SET_H_
