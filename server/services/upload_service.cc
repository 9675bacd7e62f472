#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "decoder/text/vocabulary_file.h"
#include "formats/emissions.h"
#include "formats/input_file.h"
#include "outfeed/v1/upload.pb.h"
#include "server/services/services.h"
#include "status/macros.h"
#include "tensor/convert.h"

namespace outfeed {
namespace {

constexpr size_t kMaxNameBytes = 1024;
// In base64 this still fits the request that decodes it.
constexpr size_t kMaxNumberBytes = size_t{32} << 20;

absl::StatusOr<InputFile> Open(const v1::UploadedFile& file) {
  if (file.name().size() > kMaxNameBytes) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the file's name has %d bytes, past the limit of %d", file.name().size(), kMaxNameBytes));
  }
  return InputFile::FromBytes(file.name().empty() ? "upload" : file.name(), file.content());
}

template <typename Number>
absl::Status Widen(const Tensor& tensor, const std::string& name, v1::Tensor& wide) {
  const size_t count = tensor.bytes.size() / ElementBytes(tensor.dtype);
  if (count * sizeof(Number) > kMaxNumberBytes) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s: its %d numbers are past the limit of %d; use `outfeed decode`", name,
                        count, kMaxNumberBytes / sizeof(Number)));
  }
  std::vector<Number> numbers(count);
  ConvertElements(tensor.dtype, tensor.bytes, std::span(numbers));
  wide.set_dtype(sizeof(Number) == sizeof(float) ? v1::D_TYPE_FLOAT32 : v1::D_TYPE_FLOAT64);
  wide.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  wide.set_data(reinterpret_cast<const char*>(numbers.data()), count * sizeof(Number));
  return absl::OkStatus();
}

absl::Status ReadUploadedEmissions(const Call&, const v1::ReadEmissionsRequest& request,
                                   v1::ReadEmissionsResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(InputFile file, Open(request.file()));
  const std::string name = file.name();
  OUTFEED_ASSIGN_OR_RETURN(const Tensor tensor, ReadEmissions(std::move(file), kMaxNumberBytes));
  const auto widen = FitsFloat(tensor.dtype) ? Widen<float> : Widen<double>;
  return widen(tensor, name, *response.mutable_emissions());
}

absl::Status ReadUploadedVocabulary(const Call&, const v1::ReadVocabularyRequest& request,
                                    v1::ReadVocabularyResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(InputFile file, Open(request.file()));
  OUTFEED_ASSIGN_OR_RETURN(const auto tokens, ctc::ReadVocabulary(std::move(file)));
  response.mutable_vocabulary()->mutable_tokens()->Add(tokens.begin(), tokens.end());
  return absl::OkStatus();
}

}  // namespace

void AddUploadMethods(WorkPool& pool, MethodTable& table) {
  table.AddUnary<v1::ReadEmissionsRequest, v1::ReadEmissionsResponse>(pool, ReadUploadedEmissions)
      .OnOwnProjects(Role::kRead);
  table
      .AddUnary<v1::ReadVocabularyRequest, v1::ReadVocabularyResponse>(pool, ReadUploadedVocabulary)
      .OnOwnProjects(Role::kRead);
}

}  // namespace outfeed
