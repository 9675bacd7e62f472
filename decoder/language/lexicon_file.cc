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

// A lexicon that has been through a spreadsheet shows it on most lines. A word may hold a quote or
// a comma, but most words do not.
void RemoveMarksOfCsv(std::vector<std::string>& words) {
  if (words.size() < 2) return;
  const auto is_quoted = [](const std::string& word) { return word.size() > 1 && word[0] == '"'; };
  if (std::ranges::all_of(words, is_quoted)) {
    for (std::string& word : words) word = word.substr(1, word.find('"', 2) - 1);
    return;
  }
  for (const char separator : {',', ';'}) {
    const auto end_of = [&](const std::string& word) {
      return std::min(word.find(separator, 1), word.size());
    };
    const auto has_it = [&](const std::string& word) { return end_of(word) < word.size(); };
    if (2 * std::ranges::count_if(words, has_it) <= std::ssize(words)) continue;
    for (std::string& word : words) word.resize(end_of(word));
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
