#include <string>

#include "absl/strings/str_cat.h"
#include "tests/fuzz/files.h"
#include "tests/fuzz/target.h"

namespace outfeed::fuzz {
namespace {

// All that follows the magic string.
std::string Npy(char version, std::string_view type, std::string_view fortran,
                std::string_view shape, size_t data_bytes) {
  const std::string header = absl::StrCat("{'descr': '", type, "', 'fortran_order': ", fortran,
                                          ", 'shape': ", shape, ", }\n");
  std::string start = {version, 0, static_cast<char>(header.size())};
  start.resize(version == 1 ? 4 : 6);
  return start + header + std::string(data_bytes, '\x3f');
}

}  // namespace

std::vector<std::string> Seeds() {
  return {Npy(1, "<f4", "False", "(2, 3)", 24), Npy(2, ">f8", "True", "(2, 2, 2)", 64),
          Npy(3, "<f2", "False", "(4,)", 8), Npy(1, "<f16", "True", "(1, 2)", 32),
          Npy(1, "|u1", "False", "(3, 1)", 3)};
}

bool Try(std::string_view input) { return TryEmissions(absl::StrCat("\x93NUMPY", input)); }

}  // namespace outfeed::fuzz
