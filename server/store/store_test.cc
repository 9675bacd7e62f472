// What every Store must do, and what is built directly on that.

#include "server/store/store.h"

#include <filesystem>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "server/store/large_value.h"
#include "server/store/layout.h"
#include "server/store/memory_store.h"
#include "server/store/record.h"
#include "server/store/rocksdb_store.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using std::string_literals::operator""s;

std::string NewFolder() {
  static int count = 0;
  std::string folder = absl::StrCat(testing::TempDir(), "/store", ++count);
  std::filesystem::remove_all(folder);
  return folder;
}

class StoreTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "Memory") {
      store_ = std::make_unique<MemoryStore>();
    } else {
      ASSERT_OK_AND_ASSIGN(store_, OpenRocksDbStore(NewFolder()));
    }
  }

  void Insert(const std::string& partition, const std::vector<std::string>& keys) {
    std::vector<Store::Entry> entries;
    entries.reserve(keys.size());
    for (const std::string& key : keys) entries.push_back({partition, key, "value of " + key});
    ASSERT_OK(store_->Insert(entries));
  }

  std::vector<std::string> Keys(const std::string& partition,
                                const std::vector<KeyRange>& ranges = {KeyRange::All()}) {
    std::vector<std::string> keys;
    EXPECT_OK(store_->Scan(partition, ranges, [&](std::string_view key, std::string_view) {
      keys.emplace_back(key);
      return true;
    }));
    return keys;
  }

  std::unique_ptr<Store> store_;
};

TEST_P(StoreTest, InsertingTwiceIsHarmless) {
  Insert("p", {"a"});
  Insert("p", {"a"});
  EXPECT_EQ(*store_->Get("p", "a"), "value of a");
  EXPECT_EQ(*store_->Get("p", "b"), std::nullopt);
}

TEST_P(StoreTest, KeysSortAsUnsignedBytesWithinTheirPartition) {
  Insert("run/1", {"a\xff", "a\0"s, "a", "a\x7f", "b"});
  Insert("run/1/0", {"a"});
  EXPECT_THAT(Keys("run/1"), ElementsAre("a", "a\0"s, "a\x7f", "a\xff", "b"));
  EXPECT_THAT(Keys("run/1", {KeyRange::WithPrefix("a\xff")}), ElementsAre("a\xff"));
  EXPECT_THAT(Keys("run/1", {KeyRange::Only("a"), {"a\x80", "c"}}), ElementsAre("a", "a\xff", "b"));
  EXPECT_THAT(Keys("run"), IsEmpty());
}

TEST_P(StoreTest, DeleteTakesOnlyItsRanges) {
  Insert("p", {"a", "b", "c", "d"});
  Insert("q", {"a"});
  ASSERT_OK(store_->Delete("p", std::vector<KeyRange>{{"a", "b"}, {"c", "d"}}));
  EXPECT_THAT(Keys("p"), ElementsAre("b", "d"));
  EXPECT_THAT(Keys("q"), ElementsAre("a"));
}

TEST_P(StoreTest, CompareAndSetTellsAbsentFromEmpty) {
  EXPECT_FALSE(*store_->CompareAndSet("p", "k", "", "1"));
  EXPECT_TRUE(*store_->CompareAndSet("p", "k", std::nullopt, ""));
  EXPECT_FALSE(*store_->CompareAndSet("p", "k", std::nullopt, "1"));
  EXPECT_TRUE(*store_->CompareAndSet("p", "k", "", "2"));
  EXPECT_EQ(*store_->Get("p", "k"), "2");
}

TEST_P(StoreTest, RacingUpdatesAllCount) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([this] {
      for (int done = 0; done < 25;) {
        const std::optional<std::string> old = *store_->Get("p", "k");
        if (*store_->CompareAndSet("p", "k", old, old.value_or("") + "x")) ++done;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(*store_->Get("p", "k"), std::string(100, 'x'));
}

TEST_P(StoreTest, RefusesAValuePastTheLimit) {
  const Store::Entry entry = {"p", "k", std::string(Store::kMaxValueBytes + 1, 'x')};
  EXPECT_THAT(store_->Insert({&entry, 1}), FailsWith(absl::StatusCode::kInvalidArgument, "limit"));
}

TEST_P(StoreTest, LargeValueExistsOnlyWithAllItsParts) {
  std::string large(2 * Store::kMaxValueBytes + 5, 'x');
  large[Store::kMaxValueBytes] = 'y';
  for (size_t missing = 0; missing <= 3; ++missing) {
    const std::string partition = absl::StrCat("p", missing);
    std::vector<Store::Entry> entries;
    AppendLargeValue(partition, "a", large, entries);
    ASSERT_EQ(entries.size(), 3);
    if (missing < 3) entries.erase(entries.begin() + missing);
    AppendLargeValue(partition, "b", "", entries);
    ASSERT_OK(store_->Insert(entries));

    std::vector<std::string> keys;
    ASSERT_OK(ScanLargeValues(*store_, partition, std::vector{KeyRange::All()},
                              [&](std::string_view key, std::string_view value) {
                                EXPECT_TRUE(key == "a" ? value == large : value.empty());
                                keys.emplace_back(key);
                                return true;
                              }));
    EXPECT_EQ(keys.size(), missing < 3 ? 1 : 2);
    EXPECT_EQ(*GetLargeValue(*store_, partition, "a") == large, missing == 3);
  }
}

TEST_P(StoreTest, RefusesANewerFormatByName) {
  ASSERT_OK(CheckFormat(*store_));
  ASSERT_OK(CheckFormat(*store_));
  ASSERT_TRUE(*store_->CompareAndSet(kCatalogPartition, Key(kFormatTag), "1", "7"));
  EXPECT_THAT(CheckFormat(*store_),
              FailsWith(absl::StatusCode::kFailedPrecondition, "format version 7"));
}

INSTANTIATE_TEST_SUITE_P(Engines, StoreTest, testing::Values("Memory", "RocksDb"),
                         [](const auto& info) { return info.param; });

TEST(RocksDbStoreTest, SecondOpenNamesTheLockAndHarmsNothing) {
  const std::string folder = NewFolder();
  ASSERT_OK_AND_ASSIGN(auto store, OpenRocksDbStore(folder));
  ASSERT_TRUE(*store->CompareAndSet("p", "k", std::nullopt, "v"));
  EXPECT_THAT(OpenRocksDbStore(folder).status(),
              FailsWith(absl::StatusCode::kFailedPrecondition, "is locked"));
  store.reset();
  ASSERT_OK_AND_ASSIGN(store, OpenRocksDbStore(folder));
  EXPECT_EQ(*store->Get("p", "k"), "v");
}

TEST(RocksDbStoreTest, SpaceOfDeletedKeysComesBack) {
  const std::string folder = NewFolder();
  ASSERT_OK_AND_ASSIGN(auto store, OpenRocksDbStore(folder));
  for (uint32_t i = 0; i < 40; ++i) {
    const Store::Entry entry = {"p", Key('j', i), std::string(1 << 20, 'x')};
    ASSERT_OK(store->Insert({&entry, 1}));
  }
  ASSERT_OK(store->Delete("p", std::vector{KeyRange::All()}));
  store.reset();
  size_t bytes = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder)) {
    if (file.is_regular_file()) bytes += file.file_size();
  }
  EXPECT_LT(bytes, 100'000);
}

}  // namespace
}  // namespace outfeed
