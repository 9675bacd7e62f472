// Vocabularies and lexicons.

#include "decoder/language/lexicon_file.h"
#include "decoder/text/vocabulary_file.h"
#include "formats/text/utf8.h"
#include "tests/fuzz/target.h"

namespace outfeed::fuzz {

std::vector<std::string> Seeds() {
  return {R"({"<pad>": 0, "|": 1, "\u00e9": 2})", R"(["a", " ", "_"])", "<blk> 0\na 2\n<space> 1\n",
          "<unk>\t0\n\xe2\x96\x81the\t-3.5\r\ns\t-4\r\n", "a\nb\n"};
}

bool Try(std::string_view input) {
  const auto path = Save("tokens", input);
  const auto words = ctc::ReadLexiconFile(path);
  Require(words.ok() ? !words->empty() : words.status().message().starts_with(path.string()));
  const auto tokens = ctc::ReadVocabularyFile(path);
  if (!Accepted(tokens.status())) {
    Require(tokens.status().message().starts_with(path.string()), tokens.status().message());
    return false;
  }
  for (const std::string& token : *tokens) Require(IsUtf8(token), token);
  return true;
}

}  // namespace outfeed::fuzz
