#include "decoder/language/lexicon_file.h"

#include <string_view>

#include "decoder/text/words.h"
#include "formats/text.h"
#include "status/macros.h"

namespace outfeed::ctc {

absl::StatusOr<std::vector<std::string>> ReadLexiconFile(const std::filesystem::path& path) {
  OUTFEED_ASSIGN_OR_RETURN(LineReader lines, LineReader::Open(path));
  std::vector<std::string> words;
  std::vector<std::string_view> fields;
  while (lines.Next()) {
    SplitWords(lines.line(), fields);
    if (!fields.empty()) words.emplace_back(fields[0]);
  }
  OUTFEED_RETURN_IF_ERROR(lines.status());
  if (words.empty()) return lines.Error("the lexicon has no words; give one a line");
  return words;
}

}  // namespace outfeed::ctc
