#include <cmath>

#include "decoder/language/arpa_file.h"
#include "tests/fuzz/target.h"

namespace outfeed::fuzz {

std::vector<std::string> Seeds() {
  return {
      "\\data\\\nngram 1=2\n\n\\1-grams:\n-0.5 a\n-0.25 b\n\n\\end\\\n",
      "A title\r\n\\data\\\r\nngram 1=5\r\nngram 2=3\r\nngram 3=2\r\n\r\n\\1-grams:\r\n"
      "-2\t<unk>\r\n-99\t<s>\t-0.5\r\n-1\t</s>\r\n-0.7\ta\t-0.3\r\n-0.6\tb\t0.1\r\n\r\n"
      "\\2-grams:\r\n-0.2\t<s> a\t-0.1\r\n-0.4\ta b\t-0.2\r\n-0.3\tb </s>\r\n\r\n"
      "\\3-grams:\r\n-0.1\t<s> a b\r\n-0.1\tb a a\r\n\r\n\\end\\\r\n",
  };
}

bool Try(std::string_view input) {
  const auto path = Save("model", input);
  const auto model = ctc::ReadArpaFile(path);
  if (!model.ok()) {
    Require(model.status().message().starts_with(path.string()), model.status().message());
    return false;
  }
  // The search prunes by this bound, so no sentence may pass it.
  ctc::NgramModel::Context context = model->start();
  for (const char byte : input) {
    const auto step = model->Next(context, static_cast<uint8_t>(byte) % model->words().size());
    Require(step.log_prob <= model->max_log_prob() + 1e-3 * (1 + std::abs(step.log_prob)) ||
            step.log_prob == -INFINITY);
    context = step.context;
    Require(!std::isnan(model->EndLogProb(context)));
  }
  return true;
}

}  // namespace outfeed::fuzz
