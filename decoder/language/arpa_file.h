#ifndef OUTFEED_DECODER_LANGUAGE_ARPA_FILE_H_
#define OUTFEED_DECODER_LANGUAGE_ARPA_FILE_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "decoder/language/ngram_model.h"
#include "formats/encoding.h"

namespace outfeed::ctc {

// Reads an n-gram model in the ARPA text format, plain or gzipped. An error names the line.
absl::StatusOr<NgramModel> ReadArpaFile(const std::filesystem::path& path,
                                        const TextEncoding& encoding = {});

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_LANGUAGE_ARPA_FILE_H_
