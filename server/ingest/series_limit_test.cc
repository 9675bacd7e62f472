#include "server/ingest/series_limit.h"

#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "server/testing/memory_store.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

using testing::ElementsAre;

// One row, in which each name has its index as its value.
v1::Batch Row(const std::vector<std::string>& names) {
  v1::Batch batch;
  batch.mutable_scalars()->add_sizes(names.size());
  for (const std::string& name : names) {
    batch.mutable_scalars()->add_name_indexes(batch.names_size());
    batch.mutable_scalars()->add_values(batch.names_size());
    batch.add_names(name);
  }
  return batch;
}

TEST(SeriesLimitTest, KnownNamesGoOnAfterARestartAndOtherRunsAreUnaffected) {
  MemoryStore store;
  v1::Batch batch = Row({"a", "b", "a"});
  batch.add_names("listed but never used");
  EXPECT_EQ(SeriesLimit(store, 3).Enforce("run", batch)->reason, "");

  SeriesLimit restarted(store, 3);
  batch = Row({"c", "d", "b", "e"});
  batch.add_tensors()->set_name_index(1);
  batch.add_tensors()->set_name_index(2);
  batch.add_evaluations()->set_name_index(3);
  ASSERT_OK_AND_ASSIGN(const auto excess, restarted.Enforce("run", batch));
  EXPECT_THAT(excess.reason, testing::ContainsRegex("limit of 3 series.*\"d\""));
  EXPECT_THAT((std::vector{excess.removed.points(), excess.removed.tensors(),
                           excess.removed.evaluations()}),
              ElementsAre(2, 1, 1));
  EXPECT_THAT(batch.scalars().values(), ElementsAre(0, 2));
  EXPECT_THAT(batch.scalars().sizes(), ElementsAre(2));
  EXPECT_EQ(batch.tensors(0).name_index(), 2);

  batch = Row({"d", "e"});
  EXPECT_EQ(restarted.Enforce("other", batch)->reason, "");
}

TEST(SeriesLimitTest, EveryServerHasRoomAgainOnceOneHasStartedOver) {
  MemoryStore store;
  SeriesLimit first(store, 2);
  SeriesLimit second(store, 2);
  const auto admitted = [&](const std::vector<std::string>& names) {
    v1::Batch batch = Row(names);
    EXPECT_OK(second.Enforce("run", batch));
    return batch.scalars().values_size();
  };
  EXPECT_EQ(admitted({"a", "b", "c"}), 2);
  ASSERT_OK(first.StartOver("run"));
  EXPECT_EQ(admitted({"c", "d", "e"}), 2);
}

TEST(SeriesLimitTest, RacingServersAdmitExactlyTheLimit) {
  MemoryStore store;
  std::atomic<int> admitted = 0;
  {
    std::vector<std::jthread> servers;
    servers.reserve(4);
    for (int server = 0; server < 4; ++server) {
      servers.emplace_back([&, server] {
        SeriesLimit limit(store, 501);
        for (int i = 0; i < 200; ++i) {
          v1::Batch batch = Row({absl::StrCat(server, "/a", i), absl::StrCat(server, "/b", i)});
          ASSERT_OK(limit.Enforce("run", batch));
          admitted += batch.scalars().values_size();
        }
      });
    }
  }
  EXPECT_EQ(admitted, 501);
}

}  // namespace
}  // namespace outfeed
