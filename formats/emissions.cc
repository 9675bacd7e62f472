#include "formats/emissions.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/strip.h"
#include "formats/input_file.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// A CSV header may begin with a bracket too: "[PAD],a,b".
bool LooksLikeJson(std::string_view start) {
  // Without spaces, byte-order marks and the zero halves of UTF-16.
  std::string text(start);
  std::erase_if(text, [](unsigned char c) { return c <= ' ' || c >= 0x80; });
  std::string_view rest = text;
  if (rest.starts_with('{') || rest.starts_with("//") || rest.starts_with("/*")) return true;
  if (!absl::ConsumePrefix(&rest, "[")) return false;
  return rest.empty() || rest.find_first_of("[]{\"-/0123456789") == 0 || rest.starts_with("NaN") ||
         rest.starts_with("Infinity") || rest.starts_with("null");
}

}  // namespace

absl::StatusOr<Tensor> ReadEmissions(InputFile file, size_t max_bytes,
                                     std::vector<std::string>* headings) {
  OUTFEED_ASSIGN_OR_RETURN(const std::string_view start, file.Peek(4096));
  if (start.empty()) return file.Error("the file is empty");
  if (start.starts_with(kNpyMagic)) return ReadNpy(file, max_bytes);
  if (start.starts_with("PK\3\4")) {
    return file.Error(
        "this is a zip archive (.npz, .pt or .xlsx); save the one array with numpy.save, or as "
        "CSV");
  }
  if (LooksLikeJson(start)) return ReadJsonArray(std::move(file), max_bytes, headings);
  if (file.name().ends_with(".npy")) {
    return file.Error("this is no .npy file: it does not begin as one; write it with numpy.save");
  }
  return ReadCsvMatrix(std::move(file), max_bytes, headings);
}

}  // namespace outfeed
