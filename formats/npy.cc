#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "formats/emissions.h"
#include "formats/text/quote.h"
#include "re2/re2.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kMaxHeaderBytes = 1 << 20;
// A whole number of elements of any width.
constexpr size_t kBytesPerRead = 1 << 20;

struct Header {
  DType dtype = DType::kFloat64;
  bool long_double = false;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;

  size_t stored_width() const { return long_double ? sizeof(long double) : ElementBytes(dtype); }
};

absl::StatusOr<std::string_view> ReadHeaderPart(InputFile& file, size_t size) {
  OUTFEED_ASSIGN_OR_RETURN(const std::string_view bytes, file.Read(size));
  if (bytes.size() < size) return file.Error("the file is cut off within its .npy header");
  return bytes;
}

// The header is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
absl::StatusOr<std::string> ReadHeaderText(InputFile& file) {
  OUTFEED_ASSIGN_OR_RETURN(const std::string_view start,
                           ReadHeaderPart(file, kNpyMagic.size() + 2));
  if (!start.starts_with(kNpyMagic)) return file.Error("this is no .npy file");
  const int version = static_cast<uint8_t>(start[kNpyMagic.size()]);
  if (version < 1 || version > 3) {
    return file.Error(absl::StrFormat("its .npy version is %d; versions 1 to 3 are read", version));
  }
  OUTFEED_ASSIGN_OR_RETURN(const std::string_view field,
                           ReadHeaderPart(file, version == 1 ? 2 : 4));
  uint32_t size = 0;
  std::memcpy(&size, field.data(), field.size());
  if (size > kMaxHeaderBytes) {
    return file.Error(absl::StrFormat("its .npy header is damaged: it claims %d bytes", size));
  }
  OUTFEED_ASSIGN_OR_RETURN(const std::string_view bytes, ReadHeaderPart(file, size));
  std::string text(bytes);
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
  std::ranges::replace(text, '"', '\'');
  return text;
}

bool ParseDescription(std::string_view description, Header& header) {
  // ml_dtypes has no codes of its own: its bfloat16 is saved as V2, and its float8_e5m2 as f1.
  constexpr std::pair<std::string_view, DType> kCodes[] = {
      {"f8", DType::kFloat64},  {"f4", DType::kFloat32},    {"f2", DType::kFloat16},
      {"V2", DType::kBfloat16}, {"f1", DType::kFloat8E5m2}, {"b1", DType::kBool},
      {"i1", DType::kInt8},     {"i2", DType::kInt16},      {"i4", DType::kInt32},
      {"i8", DType::kInt64},    {"u1", DType::kUint8},      {"u2", DType::kUint16},
      {"u4", DType::kUint32},   {"u8", DType::kUint64},
  };
  header.big_endian = description.starts_with('>');
  if (description.find_first_of("<>|=") == 0) description.remove_prefix(1);
  header.long_double = description == "f16" && sizeof(long double) == 16;
  for (const auto& [code, dtype] : kCodes) {
    if (code != description) continue;
    header.dtype = dtype;
    return true;
  }
  return header.long_double;
}

absl::StatusOr<Header> ReadHeader(InputFile& file) {
  OUTFEED_ASSIGN_OR_RETURN(const std::string text, ReadHeaderText(file));
  const auto damaged = [&] { return file.Error("its .npy header is damaged: " + Quoted(text)); };
  if (text.find("'descr':[") != std::string::npos) {
    return file.Error("it holds records with named fields; save one plain array of floats");
  }
  Header header;
  std::string description, order, shape;
  // It may hold any bytes.
  const auto find = [&](const char* pattern, std::string& value) {
    return RE2::PartialMatch(text, RE2(pattern, RE2::Latin1), &value);
  };
  if (!find("'descr':'([^']*)'", description) || !find("'fortran_order':(True|False)", order) ||
      !find(R"('shape':\(([^)]*)\))", shape)) {
    return damaged();
  }
  header.fortran_order = order == "True";
  if (description == "|O") {
    return file.Error("it holds pickled Python objects; save one rectangular array of floats");
  }
  if (!ParseDescription(description, header)) {
    return file.Error(absl::StrFormat(
        "its dtype %s is not a known type of real number; save array.astype(\"float32\")",
        Quoted(description)));
  }
  for (const std::string_view size : absl::StrSplit(shape, ',', absl::SkipEmpty())) {
    // Python 2 wrote 3L.
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"), &header.shape.emplace_back())) {
      return damaged();
    }
  }
  return header;
}

// In Fortran order the first index changes fastest.
void ToRowMajor(Tensor& tensor) {
  const size_t width = ElementBytes(tensor.dtype), rank = tensor.shape.size();
  std::vector<size_t> strides(rank, width);
  for (size_t axis = 1; axis < rank; ++axis)
    strides[axis] = strides[axis - 1] * tensor.shape[axis - 1];
  std::vector<std::byte> reordered(tensor.bytes.size());
  std::vector<int64_t> index(rank);
  for (size_t to = 0, from = 0; to < reordered.size(); to += width) {
    std::memcpy(&reordered[to], &tensor.bytes[from], width);
    for (size_t axis = rank; axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < tensor.shape[axis]) break;
      from -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  tensor.bytes = std::move(reordered);
}

void AppendElements(const Header& header, std::string_view stored, std::vector<std::byte>& bytes) {
  const size_t start = bytes.size(), width = header.stored_width();
  bytes.resize(start + stored.size());
  std::memcpy(&bytes[start], stored.data(), stored.size());
  for (size_t i = start; header.big_endian && i < bytes.size(); i += width) {
    std::reverse(bytes.begin() + i, bytes.begin() + i + width);
  }
  if (!header.long_double) return;
  size_t end = start;
  for (size_t i = start; i < bytes.size(); i += width, end += sizeof(double)) {
    long double wide = 0;
    std::memcpy(&wide, &bytes[i], sizeof(wide));
    const auto value = static_cast<double>(wide);
    std::memcpy(&bytes[end], &value, sizeof(value));
  }
  bytes.resize(end);
}

}  // namespace

absl::StatusOr<Tensor> ReadNpy(InputFile& file, size_t max_bytes) {
  OUTFEED_ASSIGN_OR_RETURN(const Header header, ReadHeader(file));
  const absl::StatusOr<int64_t> elements = CountElements(header.shape);
  if (!elements.ok()) return file.Error(elements.status().message());
  const std::string array =
      absl::StrFormat("shape %s of %s", ShapeText(header.shape), DTypeName(header.dtype));
  if (std::cmp_greater(*elements, max_bytes / header.stored_width())) {
    return file.Error(
        absl::StrFormat("%s takes more than the limit of %d bytes", array, max_bytes));
  }
  Tensor tensor{.dtype = header.dtype, .shape = header.shape};
  const size_t size = *elements * header.stored_width();
  for (size_t done = 0; done < size; done += kBytesPerRead) {
    const size_t wanted = std::min(kBytesPerRead, size - done);
    OUTFEED_ASSIGN_OR_RETURN(const std::string_view chunk, file.Read(wanted));
    if (chunk.size() < wanted) {
      return file.Error(absl::StrFormat("the file is cut off: %s needs %d bytes, and it has %d",
                                        array, size, done + chunk.size()));
    }
    AppendElements(header, chunk, tensor.bytes);
  }
  OUTFEED_ASSIGN_OR_RETURN(const std::string_view rest, file.Read(1));
  if (!rest.empty()) {
    return file.Error(absl::StrFormat("more data follows its %s; save one array a file", array));
  }
  if (header.fortran_order) ToRowMajor(tensor);
  return tensor;
}

}  // namespace outfeed
