#include "formats/json_array.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "formats/json_text.h"
#include "formats/line_reader.h"
#include "formats/number.h"
#include "formats/text/quote.h"
#include "nlohmann/json.hpp"
#include "status/macros.h"

namespace outfeed {
namespace {

using Json = nlohmann::json;

absl::StatusOr<const Json*> FindArray(const Json& document) {
  if (!document.is_object()) return &document;
  std::vector<std::string> keys;
  const Json* found = nullptr;
  for (const auto& [key, value] : document.items()) {
    if (!value.is_array() || value.empty() || !value.front().is_array()) continue;
    if (key == "emissions") return &value;
    if (keys.size() < 5) keys.push_back(Quoted(key));
    found = &value;
  }
  if (keys.size() == 1) return found;
  if (keys.empty()) return absl::InvalidArgumentError("its object has no list of lists of numbers");
  return absl::InvalidArgumentError(absl::StrFormat(
      "its object has several lists of lists (%s); name the right one \"emissions\"",
      absl::StrJoin(keys, ", ")));
}

absl::Status ErrorAt(std::span<const int64_t> index, std::string_view cause) {
  return absl::InvalidArgumentError(
      absl::StrCat("element [", absl::StrJoin(index, "]["), "] ", cause));
}

absl::Status Flatten(const Json& value, std::vector<int64_t>& index, Tensor& tensor) {
  if (index.size() == tensor.shape.size()) {
    std::optional<double> number;
    if (value.is_number()) number = value.get<double>();
    if (value.is_string()) number = ParseNumber(value.get_ref<const std::string&>());
    if (!number) {
      const std::string what = value.is_string() ? Quoted(value.get_ref<const std::string&>())
                                                 : absl::StrCat("a JSON ", value.type_name());
      return ErrorAt(index, absl::StrCat("is ", what, ", not a number",
                                         value.is_null() ? "; write -Infinity for log(0)" : ""));
    }
    const auto bytes = std::as_bytes(std::span(&*number, 1));
    tensor.bytes.insert(tensor.bytes.end(), bytes.begin(), bytes.end());
    return absl::OkStatus();
  }
  const int64_t size = tensor.shape[index.size()];
  if (!value.is_array()) return ErrorAt(index, "is not a list, as the first one is");
  if (std::cmp_not_equal(value.size(), size)) {
    return ErrorAt(index,
                   absl::StrFormat("has %d entries, but the first one has %d", value.size(), size));
  }
  index.push_back(0);
  for (const Json& element : value) {
    OUTFEED_RETURN_IF_ERROR(Flatten(element, index, tensor));
    ++index.back();
  }
  index.pop_back();
  return absl::OkStatus();
}

absl::StatusOr<Tensor> ToTensor(const Json& document, size_t max_bytes) {
  OUTFEED_ASSIGN_OR_RETURN(const Json* array, FindArray(document));
  Tensor tensor{.dtype = DType::kFloat64};
  for (const Json* first = array; first->is_array(); first = &first->front()) {
    tensor.shape.push_back(first->size());
    if (first->empty()) break;
  }
  OUTFEED_ASSIGN_OR_RETURN(const size_t elements, CountElements(tensor.shape));
  if (elements > max_bytes / sizeof(double)) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "shape %s takes more than the limit of %d bytes", ShapeText(tensor.shape), max_bytes));
  }
  std::vector<int64_t> index;
  OUTFEED_RETURN_IF_ERROR(Flatten(*array, index, tensor));
  return tensor;
}

}  // namespace

absl::StatusOr<Tensor> ReadJsonArray(InputFile file, size_t max_bytes) {
  const std::string name = file.name();
  OUTFEED_ASSIGN_OR_RETURN(const Json document, ReadJson(std::move(file), max_bytes));
  absl::StatusOr<Tensor> tensor = ToTensor(document, max_bytes);
  if (tensor.ok()) return tensor;
  return absl::InvalidArgumentError(absl::StrCat(name, ": ", tensor.status().message()));
}

}  // namespace outfeed
