#ifndef OUTFEED_CLIENT_CPP_LOGGING_SCALAR_H_
#define OUTFEED_CLIENT_CPP_LOGGING_SCALAR_H_

#include <string_view>
#include <type_traits>

namespace outfeed {

// A named value. The name is borrowed only for the call.
struct Scalar {
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Scalar(std::string_view name, Number value) : name(name), value(static_cast<double>(value)) {}

  std::string_view name;
  double value;
};

}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CPP_LOGGING_SCALAR_H_
