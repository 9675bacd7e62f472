#include "client/cpp/logging/batch_queue.h"

#include <bit>
#include <cstdint>
#include <limits>
#include <optional>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Name, step, epoch, count, and the bits of the value.
using Point = std::tuple<std::string, int64_t, int64_t, uint64_t, uint64_t>;

void AppendPoints(const v1::Batch& batch, std::vector<Point>& points) {
  const v1::ScalarRows& rows = batch.scalars();
  int value = 0;
  for (int row = 0; row < rows.steps_size(); ++row) {
    for (uint32_t i = 0; i < rows.sizes(row); ++i, ++value) {
      points.emplace_back(batch.names(rows.name_indexes(value)), rows.steps(row),
                          rows.epochs().empty() ? -1 : rows.epochs(row),
                          rows.counts().empty() ? 1 : rows.counts(row),
                          std::bit_cast<uint64_t>(rows.values(value)));
    }
  }
  EXPECT_EQ(value, rows.values_size());
}

struct Bench {
  explicit Bench(size_t max_bytes = 1 << 30) : budget{max_bytes, max_bytes} {}

  void Log(const std::vector<Scalar>& values, const LogOptions& options = {}) {
    queue.AddRow(values, options);
  }

  std::vector<v1::Batch> TakeAll() {
    std::vector<v1::Batch> batches;
    while (std::optional<BatchQueue::Item> item = queue.TryTake()) {
      batches.push_back(*item->batch);
      queue.Recycle(*std::move(item));
    }
    return batches;
  }

  std::vector<std::string> warnings;
  Warner warner{[this](std::string_view message) { warnings.emplace_back(message); }};
  Budget budget;
  BatchQueue queue{/*first_step=*/7, std::nullopt, budget, warner};
};

TEST(BatchQueueTest, RowsInAnyOrderOfNamesComeOutAsTheyWentIn) {
  std::seed_seq seed = {2};
  std::mt19937_64 random(seed);
  std::vector<std::string> names = {"", "\xff"};
  for (int i = 0; i < 40; ++i) names.push_back(absl::StrCat("loss", i));
  Bench bench;
  std::vector<Point> expected, actual;
  uint64_t number = 0;
  for (int call = 0; call < 5000; ++call) {
    const LogOptions options = {
        .step = static_cast<int64_t>(random()),
        .epoch = random() % 300 == 0 ? std::optional(call) : std::nullopt,
        .count = random() % 300 == 0 ? std::optional(call % 3) : std::nullopt};
    std::vector<Scalar> row;
    size_t index = random() % 4;
    for (size_t size = random() % 12; size > 0; --size) {
      index = random() % 8 == 0 ? random() % names.size() : (index + 1) % names.size();
      const uint64_t bits = random();
      row.emplace_back(names[index], std::bit_cast<double>(bits));
      if (index < 2) continue;
      expected.emplace_back(names[index], *options.step, options.epoch.value_or(-1),
                            options.count.value_or(1), bits);
    }
    bench.Log(row, options);
    if (random() % 50 != 0 && call != 4999) continue;
    for (const v1::Batch& batch : bench.TakeAll()) {
      EXPECT_EQ(batch.number(), ++number);
      AppendPoints(batch, actual);
    }
  }
  EXPECT_TRUE(actual == expected);
  EXPECT_EQ(bench.warnings.size(), 2);
  EXPECT_EQ(bench.budget.MemoryBytes(), 0);
}

TEST(BatchQueueTest, NamesThatDifferInAnyOneByteAreKeptApart) {
  Bench bench;
  for (size_t size = 1; size <= 40; ++size) {
    for (size_t at = 0; at < size; ++at) {
      const std::string name(size, 'a'), other = std::string(name).replace(at, 1, "b");
      bench.Log({{name, 0}, {name, 0}, {other, 0}});
      ASSERT_THAT(bench.TakeAll().front().scalars().name_indexes(), ElementsAre(0, 0, 1)) << other;
    }
  }
}

TEST(BatchQueueTest, StepThatIsLeftOutFollowsTheLast) {
  constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
  Bench bench;
  const std::optional<int64_t> steps[] = {{}, {}, -3, {}, kHighest, {}};
  for (const std::optional<int64_t> step : steps) {
    bench.Log({{"x", 0}}, {.step = step});
    if (step == -3) bench.queue.AddSystemRow(std::vector<Scalar>{{"system/x", 0}});
  }
  EXPECT_THAT(bench.TakeAll().front().scalars().steps(),
              ElementsAre(7, 8, -3, -3, -2, kHighest, kHighest));
}

TEST(BatchQueueTest, BatchesUnderLoadHaveAboutAMebibyte) {
  Bench bench;
  const std::vector<Scalar> row(100, {"loss", 0.5});
  for (int i = 0; i < 3000; ++i) bench.Log(row);
  const std::vector<v1::Batch> batches = bench.TakeAll();
  ASSERT_EQ(batches.size(), 3);
  EXPECT_NEAR(batches[0].ByteSizeLong(), 1 << 20, 1 << 16);
}

TEST(BatchQueueTest, OneHugeCallIsSplitWithinItsStep) {
  Bench bench;
  bench.Log(std::vector<Scalar>(300'000, {"x", 1}));
  int values = 0;
  for (const v1::Batch& batch : bench.TakeAll()) {
    EXPECT_LT(batch.scalars().values_size(), 200'000);
    EXPECT_THAT(batch.scalars().steps(), testing::Each(7));
    values += batch.scalars().values_size();
  }
  EXPECT_EQ(values, 300'000);
}

TEST(BatchQueueTest, WhatIsPastTheLimitIsCountedAndWarnedOfOnce) {
  Bench bench(/*max_bytes=*/10'000);
  for (int i = 0; i < 1000; ++i) bench.Log({{"a", i}, {"b", i}});
  bench.queue.AddTensor("t", std::nullopt, {});
  bench.queue.Cut();
  EXPECT_LE(bench.budget.MemoryBytes(), 10'000);
  const v1::Batch batch = bench.TakeAll().front();
  EXPECT_EQ(batch.scalars().values_size() + batch.dropped().points(), 2000);
  EXPECT_EQ(batch.dropped().tensors(), 1);
  EXPECT_THAT(bench.warnings, ElementsAre(HasSubstr("memory limit of 10000 bytes")));

  bench.Log({{"a", 0}});
  EXPECT_THAT(bench.TakeAll().front().scalars().steps(), ElementsAre(1008));
}

TEST(BatchQueueTest, WhatIsRefusedIsDroppedWithItsCausesAndTallied) {
  Bench bench;
  for (int i = 0; i < 3; ++i) bench.Log({{"", 1}, {"good", 2}});
  bench.queue.Refuse("t", {.tensors = 1}, "it is ragged");
  const std::optional<BatchQueue::Item> item = bench.queue.TryTake();
  const v1::Dropped& dropped = item->batch->dropped();
  EXPECT_EQ(dropped.points(), 3);
  EXPECT_EQ(dropped.tensors(), 1);
  EXPECT_EQ(dropped.reason(),
            R"("" is not logged: its name is empty; "t" is not logged: it is ragged)");
  EXPECT_TRUE(item->logged == (Tally{.points = 6, .tensors = 1}));
}

TEST(BatchQueueTest, RepeatedRefusalsWaitForAFlushAndAreTalliedOnlyThen) {
  Bench bench;
  std::vector<uint64_t> dropped, logged;
  for (int i = 0; i < 4; ++i) {
    bench.Log({{"", 1}, {"good", 2}});
    if (i == 3) bench.queue.Cut();
    const BatchQueue::Item item = bench.queue.Take().value();
    dropped.push_back(item.batch->dropped().points());
    logged.push_back(item.logged.points);
  }
  EXPECT_THAT(dropped, ElementsAre(1, 0, 0, 3));
  EXPECT_THAT(logged, ElementsAre(2, 3, 4, 8));
}

TEST(BatchQueueTest, LatestConfigTagsAndRulesAreSentAgainEvenAfterClosing) {
  Bench bench;
  bench.queue.AddConfig({{"lr", 1}, {"depth", 2}}, {"big"});
  bench.queue.AddConfig({{"lr", 3}}, {});
  bench.queue.SetRules("old");
  bench.queue.SetRules("new");
  bench.TakeAll();
  EXPECT_FALSE(bench.queue.DescribeAgain());
  const v1::Batch queued = bench.TakeAll().at(0);
  bench.queue.Close();
  for (const v1::Batch& batch : {queued, bench.queue.DescribeAgain().value()}) {
    ASSERT_EQ(batch.config_updates_size(), 1);
    EXPECT_EQ(batch.config_updates(0).json(), R"({"lr": 3, "depth": 2})");
    EXPECT_THAT(batch.tags(), ElementsAre("big"));
    EXPECT_EQ(batch.rules_json(), "new");
  }
}

TEST(BatchQueueTest, ClosingGivesUpTheOpenBatchAndRefusesMore) {
  Bench bench;
  bench.Log({{"x", 1}});
  EXPECT_EQ(bench.queue.Close(), 1);
  bench.Log({{"x", 2}});
  EXPECT_THAT(bench.queue.Take()->batch->scalars().values(), ElementsAre(1));
  EXPECT_FALSE(bench.queue.Take());
  EXPECT_THAT(bench.warnings, ElementsAre(HasSubstr("after Close")));
}

TEST(BatchQueueTest, EndlessBadNamesGiveBoundedWarnings) {
  Bench bench;
  for (int i = 0; i < 1000; ++i) bench.Log({{absl::StrCat("\xff", i), 1}});
  EXPECT_EQ(bench.warnings.size(), 101);
  EXPECT_EQ(bench.warnings.front(), R"("\xff0" is not logged: its name is not UTF-8)");
}

}  // namespace
}  // namespace outfeed
