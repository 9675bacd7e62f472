// The methods of decoding.

#include "absl/strings/str_cat.h"
#include "server/services/core.h"
#include "tests/fuzz/requests.h"

namespace outfeed::fuzz {
namespace {

const MethodTable& Methods() {
  static const auto& core = *[] {
    const auto arpa = Save("model.arpa",
                           "\\data\\\nngram 1=4\nngram 2=1\n\\1-grams:\n-2 <unk>\n-9 <s> -1\n"
                           "-1 </s>\n-1 a -0.5\n\\2-grams:\n-0.1 <s> a\n\\end\\\n");
    const auto vocabulary = Save("tokens.json", R"(["a", " ", "_"])");
    const auto model = FromText<v1::ModelConfig>(
        absl::StrCat("name: 'm' kind: EMISSION_KIND_LOGITS blank: 2 language_model_file: '",
                     arpa.string(), "' vocabulary_file: '", vocabulary.string(), "'"));
    static const auto decoder = ctc::DecodeService::Load({&model, 1}, "");
    Require(decoder.ok(), decoder.status().message());
    return Core::StartDecodeOnly(*decoder)->release();
  }();
  return core.methods();
}

}  // namespace

std::vector<std::string> Seeds() {
  constexpr std::string_view kValues = "values: [3, 0, 0, 0, 0, 3, 1, 2, 0]";
  const std::string one = absl::StrCat(" emissions { shape: [3, 3] ", kValues, " } ");
  std::vector<std::string> seeds;
  for (const char* format : {R"(format { model: "m" })",
                             R"(format { kind: EMISSION_KIND_LOGITS blank: 2
                                         vocabulary { tokens: ["a", " ", "_"] } })"}) {
    for (const std::string& request : {
             R"(Decode options { beam_width: 3 top_paths: 2 hotwords { key: "a" value: 2 } })" +
                 one,
             "Decode options { rescore: true pruning { settle_frames: 2 } }" + one,
             "Decode options { method: DECODE_METHOD_TENSORFLOW }" + one,
             R"(Score transcript { text: "a a" })" + one,
             "Align transcript { labels: [0, 1] }" + one,
             absl::StrCat("DecodeBatch batch { emissions { shape: [3, 1, 3] ", kValues,
                          " } lengths: [1, 0, 1] mask { valid_rows: 2 } } "),
         }) {
      seeds.push_back(Line(request + format));
    }
  }
  return seeds;
}

bool Try(std::string_view input) { return AnswerAll(Methods(), input); }

std::string Mutated(std::string_view input, Random& random) {
  return MutatedRequests(Methods(), input, random);
}

}  // namespace outfeed::fuzz
