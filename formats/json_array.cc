#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "formats/emissions.h"
#include "formats/json_text.h"
#include "formats/text/quote.h"
#include "rapidjson/document.h"
#include "status/macros.h"

namespace outfeed {
namespace {

using Json = rapidjson::Value;

absl::StatusOr<const Json*> FindArray(const Json& document) {
  if (!document.IsObject()) return &document;
  std::vector<std::string> keys;
  const Json* found = nullptr;
  for (const auto& [key, value] : MembersOf(document)) {
    if (!value->IsArray() || value->Empty() || !value->Begin()->IsArray()) continue;
    if (key == "emissions") return value;
    if (keys.size() < 5) keys.push_back(Quoted(key));
    found = value;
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
    const std::optional<double> number = NumberOf(value);
    if (!number) {
      return ErrorAt(index, absl::StrCat("is ", DescribeJson(value), ", not a number",
                                         value.IsNull() ? "; write -Infinity for log(0)" : ""));
    }
    const auto bytes = std::as_bytes(std::span(&*number, 1));
    tensor.bytes.insert(tensor.bytes.end(), bytes.begin(), bytes.end());
    return absl::OkStatus();
  }
  const int64_t size = tensor.shape[index.size()];
  if (!value.IsArray()) return ErrorAt(index, "is not a list, as the first one is");
  if (std::cmp_not_equal(value.Size(), size)) {
    return ErrorAt(index,
                   absl::StrFormat("has %d entries, but the first one has %d", value.Size(), size));
  }
  index.push_back(0);
  for (const Json& element : value.GetArray()) {
    OUTFEED_RETURN_IF_ERROR(Flatten(element, index, tensor));
    ++index.back();
  }
  index.pop_back();
  return absl::OkStatus();
}

// pandas writes them with orient="split".
absl::Status ReadLabels(const Json& document, std::vector<std::string>* headings) {
  if (!document.IsObject() || !document.HasMember("data")) return absl::OkStatus();
  for (const auto& [key, labels] : MembersOf(document)) {
    if ((key != "index" && key != "columns") || !labels->IsArray()) continue;
    const auto number = [](const Json& label) { return label.IsNumber() ? label.GetDouble() : 0; };
    if (!std::ranges::is_sorted(labels->Begin(), labels->End(), {}, number)) {
      return absl::InvalidArgumentError(
          absl::StrCat("its ", Quoted(key), " is out of order; sort the table by it"));
    }
    for (const Json& label : labels->GetArray()) {
      if (key == "columns" && headings != nullptr && label.IsString()) {
        headings->emplace_back(label.GetString(), label.GetStringLength());
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> ToTensor(const Json& document, size_t max_bytes,
                                std::vector<std::string>* headings) {
  OUTFEED_RETURN_IF_ERROR(ReadLabels(document, headings));
  OUTFEED_ASSIGN_OR_RETURN(const Json* array, FindArray(document));
  Tensor tensor{.dtype = DType::kFloat64};
  for (const Json* first = array; first->IsArray(); first = first->Begin()) {
    tensor.shape.push_back(first->Size());
    if (first->Empty()) break;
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

absl::StatusOr<Tensor> ReadJsonArray(InputFile file, size_t max_bytes,
                                     std::vector<std::string>* headings) {
  const std::string name = file.name();
  OUTFEED_ASSIGN_OR_RETURN(const rapidjson::Document document,
                           ReadJson(std::move(file), max_bytes));
  absl::StatusOr<Tensor> tensor = ToTensor(document, max_bytes, headings);
  if (tensor.ok()) return tensor;
  return absl::InvalidArgumentError(absl::StrCat(name, ": ", tensor.status().message()));
}

}  // namespace outfeed
