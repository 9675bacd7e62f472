#ifndef OUTFEED_DECODER_TEXT_VOCABULARY_FILE_H_
#define OUTFEED_DECODER_TEXT_VOCABULARY_FILE_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/encoding.h"
#include "formats/input_file.h"

namespace outfeed::ctc {

// Reads the tokens of a vocabulary, in the order of their classes, from any of:
// - a JSON object from token to class (Hugging Face's vocab.json), together with an
//   added_tokens.json in the same folder;
// - a JSON list of tokens;
// - text with one token a line, where every line may go on to give the class ("a 3", as in a
//   tokens.txt) or a tab and a score (as in SentencePiece's .vocab). <space> stands for a space.
absl::StatusOr<std::vector<std::string>> ReadVocabularyFile(const std::filesystem::path& path,
                                                            const TextEncoding& encoding = {});
// The same, but no other file is opened, whatever this one's name.
absl::StatusOr<std::vector<std::string>> ReadVocabulary(InputFile file);

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_TEXT_VOCABULARY_FILE_H_
