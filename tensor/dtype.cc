#include "tensor/dtype.h"

#include <array>
#include <cstdint>
#include <limits>
#include <string>

#include "absl/strings/str_cat.h"

namespace outfeed {
namespace {

struct Facts {
  std::string_view name;
  size_t bytes;
  double largest;
};

template <typename T>
constexpr Facts FactsOfType(std::string_view name) {
  return {name, sizeof(T), static_cast<double>(std::numeric_limits<T>::max())};
}

// In the order of DType.
constexpr std::array kFacts = {
    FactsOfType<double>("float64"),  FactsOfType<float>("float32"),
    Facts{"float16", 2, 65504},      Facts{"bfloat16", 2, 0x1.fep127},
    Facts{"float8_e4m3fn", 1, 448},  Facts{"float8_e5m2", 1, 57344},
    FactsOfType<int8_t>("int8"),     FactsOfType<int16_t>("int16"),
    FactsOfType<int32_t>("int32"),   FactsOfType<int64_t>("int64"),
    FactsOfType<uint8_t>("uint8"),   FactsOfType<uint16_t>("uint16"),
    FactsOfType<uint32_t>("uint32"), FactsOfType<uint64_t>("uint64"),
    FactsOfType<bool>("bool"),
};
static_assert(kFacts.size() == static_cast<size_t>(DType::kBool));

const Facts& FactsOf(DType dtype) { return kFacts[static_cast<size_t>(dtype) - 1]; }

}  // namespace

absl::StatusOr<DType> DTypeFromNumber(int number) {
  if (number >= 1 && number <= static_cast<int>(kFacts.size())) return static_cast<DType>(number);
  std::string message =
      number == 0 ? "the dtype is missing" : absl::StrCat("unknown dtype ", number);
  for (size_t i = 0; i < kFacts.size(); ++i) {
    absl::StrAppend(&message, i == 0 ? "; the dtypes are " : ", ", kFacts[i].name, " (", i + 1,
                    ")");
  }
  return absl::InvalidArgumentError(message);
}

std::string_view DTypeName(DType dtype) { return FactsOf(dtype).name; }

size_t ElementBytes(DType dtype) { return FactsOf(dtype).bytes; }

bool IsFloat(DType dtype) { return dtype <= DType::kFloat8E5m2; }

double LargestValue(DType dtype) { return FactsOf(dtype).largest; }

}  // namespace outfeed
