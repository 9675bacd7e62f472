#include "decoder/language/lexicon_file.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_replace.h"
#include "decoder/text/words.h"
#include "formats/line_reader.h"
#include "status/macros.h"

namespace outfeed::ctc {
namespace {

// A lexicon that has been through a spreadsheet shows it on every line. A word may hold a quote or
// a comma, but not every word does.
void RemoveMarksOfCsv(std::vector<std::string>& words) {
  const auto all = [&](auto holds) {
    return words.size() > 1 && std::ranges::all_of(words, holds);
  };
  if (all([](const std::string& word) { return word.size() > 1 && word[0] == '"'; })) {
    for (std::string& word : words) word = word.substr(1, word.find('"', 2) - 1);
    return;
  }
  for (const char separator : {',', ';'}) {
    if (!all([&](const std::string& word) { return word.find(separator, 1) != std::string::npos; }))
      continue;
    for (std::string& word : words) word.resize(word.find(separator, 1));
  }
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ReadLexiconFile(const std::filesystem::path& path,
                                                         const TextEncoding& encoding) {
  OUTFEED_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path, encoding));
  LineReader lines(std::move(file));
  std::vector<std::string> words;
  std::vector<std::string_view> fields;
  while (lines.Next()) {
    const std::string line = absl::StrReplaceAll(lines.line(), {{"\u00a0", " "}});
    SplitWords(line, fields);
    if (!fields.empty()) words.emplace_back(fields[0]);
  }
  OUTFEED_RETURN_IF_ERROR(lines.status());
  if (words.empty()) return lines.Error("the lexicon has no words; give one a line");
  RemoveMarksOfCsv(words);
  return words;
}

}  // namespace outfeed::ctc
