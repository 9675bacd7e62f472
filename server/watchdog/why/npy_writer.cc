#include "server/watchdog/why/npy_writer.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/store/bytes.h"
#include "tensor/convert.h"

namespace outfeed::watchdog {
namespace {

bool NumPyLacks(DType dtype) {
  return dtype == DType::kBfloat16 || dtype == DType::kFloat8E4m3fn || dtype == DType::kFloat8E5m2;
}

std::string Descriptor(DType dtype) {
  if (NumPyLacks(dtype)) return "<f4";
  // NumPy's letters for floats, integers, unsigned ones and bools are the first of their names.
  return absl::StrCat(ElementBytes(dtype) == 1 ? "|" : "<", DTypeName(dtype).substr(0, 1),
                      ElementBytes(dtype));
}

}  // namespace

std::string NpyHeader(DType dtype, std::span<const int64_t> shape) {
  constexpr std::string_view kMagicAndVersion("\x93NUMPY\x01\x00", 8);
  constexpr size_t kAlignment = 64;
  std::string fields =
      absl::StrCat("{'descr': '", Descriptor(dtype), "', 'fortran_order': False, 'shape': (",
                   absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", "), }");
  const size_t unpadded = kMagicAndVersion.size() + sizeof(uint16_t) + fields.size() + 1;
  fields.append((kAlignment - unpadded % kAlignment) % kAlignment, ' ');
  fields += '\n';
  std::string header(kMagicAndVersion);
  PutFixed(static_cast<uint16_t>(fields.size()), header);
  return header + fields;
}

void AppendNpyElements(DType dtype, std::string_view bytes, std::string& out) {
  if (dtype == DType::kBool) {
    for (const char byte : bytes) out += static_cast<char>(byte != 0);
  } else if (NumPyLacks(dtype)) {
    std::vector<float> wide(bytes.size() / ElementBytes(dtype));
    ConvertElements(dtype, std::as_bytes(std::span(bytes)), std::span(wide));
    out.append(reinterpret_cast<const char*>(wide.data()), wide.size() * sizeof(float));
  } else {
    out += bytes;
  }
}

}  // namespace outfeed::watchdog
