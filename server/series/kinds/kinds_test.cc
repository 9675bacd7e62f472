#include "server/series/kinds/kinds.h"

#include <bit>
#include <cmath>
#include <limits>
#include <set>
#include <vector>

#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

TEST(KindsTest, EachTagLeadsToItsOwnKindAndAnUnknownOneIsDamage) {
  std::set<std::string_view> found;
  EXPECT_OK(ForEachKind([&]<typename Kind>(Kind) {
    return WithKind(Kind::kTag, [&]<typename Found>(Found) {
      EXPECT_TRUE((std::is_same_v<Found, Kind>));
      found.insert(Found::kPlural);
      return absl::OkStatus();
    });
  }));
  EXPECT_EQ(found.size(), std::tuple_size_v<Kinds>);
  EXPECT_TRUE(absl::IsDataLoss(WithKind('?', [](auto) { return absl::OkStatus(); })));
}

TEST(ScalarKindTest, ChunkKeepsEveryBitAndATruncatedOneIsDamage) {
  std::vector<Point> points;
  for (const double value : {0.1, -0.0, 5e-324, std::nan("7"), -HUGE_VAL, 1e308}) {
    const auto i = static_cast<int64_t>(points.size());
    points.push_back({{i % 2 == 0 ? Interval::kMax - i : Interval::kMin + i, -i, i - 1, i},
                      value,
                      static_cast<uint64_t>(i)});
  }
  const std::string bytes = ScalarKind::EncodeChunk(points);
  ASSERT_OK_AND_ASSIGN(const auto read, ScalarKind::DecodeChunk(bytes, Detail::kAll));
  ASSERT_EQ(read.size(), points.size());
  for (size_t i = 0; i < read.size(); ++i) {
    EXPECT_TRUE(static_cast<Stamp>(read[i]) == static_cast<Stamp>(points[i]));
    EXPECT_EQ(read[i].count, i);
    EXPECT_EQ(std::bit_cast<uint64_t>(read[i].value), std::bit_cast<uint64_t>(points[i].value));
  }
  for (size_t size = 1; size < bytes.size(); ++size) {
    EXPECT_TRUE(
        absl::IsDataLoss(ScalarKind::DecodeChunk(bytes.substr(0, size), Detail::kAll).status()));
  }
}

TEST(TensorKindTest, RecordIsSummarisedAndComesBackFromAChunkWithItsFields) {
  for (const char* fields :
       {"", "phase: PHASE_BACKWARD of_output: true", "phase: PHASE_UPDATE probe: true"}) {
    v1::TensorRecord sent;
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(
        std::string("step: 3 role: TENSOR_ROLE_GRADIENT microbatch: 2 loss_scale: 64 "
                    "tensor { shape: 4 values: [1, 0, 5, nan] } ") +
            fields,
        &sent));
    ASSERT_OK(TensorKind::Check(sent));
    EXPECT_EQ(sent.summary().mean(), 2);
    EXPECT_EQ(sent.summary().nan_count(), 1);
    sent.mutable_tensor()->clear_data();

    ASSERT_OK_AND_ASSIGN(const TensorEntry entry, TensorKind::FromMessage({.step = 3}, sent));
    ASSERT_OK_AND_ASSIGN(const auto read, TensorKind::DecodeChunk(
                                              TensorKind::EncodeChunk({&entry, 1}), Detail::kAll));
    v1::TensorRecord stored;
    TensorKind::ToMessage(read.at(0), stored);
    EXPECT_EQ(stored.SerializeAsString(), sent.SerializeAsString()) << fields;
  }
}

}  // namespace
}  // namespace outfeed
