#include "tests/fuzz/target.h"

#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace outfeed::fuzz {
namespace {

absl::Status last_refusal;

}  // namespace

bool Accepted(const absl::Status& status) {
  if (!status.ok()) last_refusal = status;
  return status.ok();
}

void Require(bool holds, std::string_view detail, std::source_location where) {
  if (holds) return;
  std::cerr << where.file_name() << ":" << where.line() << ": a requirement does not hold. "
            << absl::CEscape(detail) << "\n";
  std::abort();
}

const std::filesystem::path& ScratchFolder() {
  static const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / absl::StrCat("outfeed-fuzz-", getpid());
  return folder;
}

std::filesystem::path Save(std::string_view name, std::string_view bytes) {
  const std::filesystem::path path = ScratchFolder() / name;
  // Replacing a file's content would make some file systems write it out at once.
  std::filesystem::remove(path);
  Require(static_cast<bool>(std::ofstream(path, std::ios::binary) << bytes), path.string());
  return path;
}

}  // namespace outfeed::fuzz

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  std::filesystem::create_directory(outfeed::fuzz::ScratchFolder());
  const char* const corpus = std::getenv("OUTFEED_FUZZ_SEEDS");
  if (corpus == nullptr) return 0;
  int number = 0;
  for (const std::string& seed : outfeed::fuzz::Seeds()) {
    const bool accepted = outfeed::fuzz::Try(seed);
    outfeed::fuzz::Require(
        accepted,
        absl::StrCat("Seed ", number, " is rejected: ", outfeed::fuzz::last_refusal.message()));
    std::ofstream(absl::StrCat(corpus, "/seed-", number++), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  outfeed::fuzz::Try({reinterpret_cast<const char*>(data), size});
  return 0;
}
