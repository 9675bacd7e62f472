// What a fuzz target defines, and what it may use. ./run fuzz builds and runs them.

#ifndef OUTFEED_TESTS_FUZZ_TARGET_H_
#define OUTFEED_TESTS_FUZZ_TARGET_H_

#include <filesystem>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace outfeed::fuzz {

// Valid inputs to start from. The fuzzer refuses to run if `Try` rejects one.
std::vector<std::string> Seeds();

// Returns whether the code under test accepted the input.
bool Try(std::string_view input);

// Whether it is OK. The last that was not explains why a seed is rejected.
bool Accepted(const absl::Status& status);

// Ends the process, which the fuzzer reports as a finding, unless `holds`.
void Require(bool holds, std::string_view detail = "",
             std::source_location where = std::source_location::current());

// This process's own.
const std::filesystem::path& ScratchFolder();

// Writes a file in that folder, and returns its path.
std::filesystem::path Save(std::string_view name, std::string_view bytes);

}  // namespace outfeed::fuzz

#endif  // OUTFEED_TESTS_FUZZ_TARGET_H_
