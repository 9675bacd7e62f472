// Reads bytes as the files that users give, and holds the readers to their contracts.

#ifndef OUTFEED_TESTS_FUZZ_FILES_H_
#define OUTFEED_TESTS_FUZZ_FILES_H_

#include <optional>
#include <string_view>

#include "formats/logs/log_reader.h"

namespace outfeed::fuzz {

bool TryEmissions(std::string_view bytes);

// Whole, with damage skipped, and as a log that grows.
bool TryLog(std::string_view bytes, std::optional<logs::LogFormat> format);

}  // namespace outfeed::fuzz

#endif  // OUTFEED_TESTS_FUZZ_FILES_H_
