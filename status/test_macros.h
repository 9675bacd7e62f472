// Assertions on absl::Status and absl::StatusOr for GoogleTest.

#ifndef OUTFEED_STATUS_TEST_MACROS_H_
#define OUTFEED_STATUS_TEST_MACROS_H_

#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "status/macros.h"

namespace outfeed {

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// EXPECT_THAT(Parse(""), FailsWith(absl::StatusCode::kInvalidArgument, "is empty"));
MATCHER_P2(FailsWith, code, text, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << "whose status is " << status;
  return status.code() == code && status.message().find(text) != std::string::npos;
}

}  // namespace outfeed

#define EXPECT_OK(expression) EXPECT_EQ(::outfeed::StatusOf(expression), absl::OkStatus())
#define ASSERT_OK(expression) ASSERT_EQ(::outfeed::StatusOf(expression), absl::OkStatus())

#define ASSERT_OK_AND_ASSIGN(target, ...) \
  ASSERT_OK_AND_ASSIGN_VIA(OUTFEED_CONCAT(outfeed_result_, __LINE__), target, __VA_ARGS__)

#define ASSERT_OK_AND_ASSIGN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                        \
  ASSERT_OK(result);                                  \
  target = *std::move(result)

#endif  // OUTFEED_STATUS_TEST_MACROS_H_
