#ifndef OUTFEED_DECODER_LANGUAGE_LEXICON_FILE_H_
#define OUTFEED_DECODER_LANGUAGE_LEXICON_FILE_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/encoding.h"

namespace outfeed::ctc {

// Reads the first field of each line that is not blank, so that a word list, a list with counts and
// a lexicon with spellings all serve. Fails if there is none.
absl::StatusOr<std::vector<std::string>> ReadLexiconFile(const std::filesystem::path& path,
                                                         const TextEncoding& encoding = {});

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_LANGUAGE_LEXICON_FILE_H_
