// What every Store must do, and what is built directly on that.

#include "server/store/store.h"

#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "server/store/large_value.h"
#include "server/store/layout.h"
#include "server/store/record.h"
#include "server/testing/test_engines.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using std::string_literals::operator""s;

class StoreTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { ASSERT_OK_AND_ASSIGN(store_, NewTestStore(GetParam())); }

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

TEST_P(StoreTest, InsertAddsWhatIsNewAmongWhatExists) {
  Insert("p", {"b", "d"});
  Insert("p", {"a", "b", "c", "c", "d", "e"});
  EXPECT_THAT(Keys("p"), ElementsAre("a", "b", "c", "d", "e"));
  EXPECT_OK(store_->Insert({}));
}

TEST_P(StoreTest, EveryByteOfAKeyOrValueIsKept) {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  const std::vector<Store::Entry> entries = {
      {"p", "", "of the empty key"},
      {"p", bytes + std::string(2000, 'k'), bytes},
      {"$p.\"x\" {y}", "$set", ""},
      {"p", "largest", std::string(Store::kMaxValueBytes, '\xff')}};
  ASSERT_OK(store_->Insert(entries));
  for (const auto& [partition, key, value] : entries) {
    EXPECT_TRUE(*store_->Get(partition, key) == value) << partition << " " << key.size();
  }
  EXPECT_THAT(Keys("p"), ElementsAre("", entries[1].key, "largest"));
}

TEST_P(StoreTest, ScansAndDeletesOfManyKeysAndRangesMissNone) {
  std::vector<std::string> keys;
  std::vector<std::string> inside;
  std::vector<std::string> outside;
  std::vector<KeyRange> ranges = {{"a", "a"}};
  for (uint32_t i = 0; i < 6000; ++i) {
    keys.push_back(Key('k', i));
    (i % 20 < 19 ? inside : outside).push_back(keys.back());
    if (i % 20 == 0) ranges.push_back({Key('k', i), Key('k', i + 19)});
  }
  Insert("p", keys);
  EXPECT_TRUE(Keys("p", ranges) == inside);
  size_t visited = 0;
  ASSERT_OK(store_->Scan("p", ranges, [&](auto, auto) { return ++visited < 200; }));
  EXPECT_EQ(visited, 200);
  ASSERT_OK(store_->Delete("p", ranges));
  EXPECT_TRUE(Keys("p") == outside);
  EXPECT_THAT(Keys("p", {}), IsEmpty());
}

TEST_P(StoreTest, OneInsertMayHoldMoreThanAnyMessage) {
  std::vector<Store::Entry> entries;
  entries.reserve(13);
  for (uint8_t i = 0; i < 13; ++i) {
    entries.push_back({"p", Key('k', i), std::string(Store::kMaxValueBytes, 'a' + i)});
  }
  ASSERT_OK(store_->Insert({&entries[3], 1}));
  ASSERT_OK(store_->Insert(entries));
  size_t next = 0;
  ASSERT_OK(store_->Scan("p", std::vector{KeyRange::All()}, [&](auto, std::string_view value) {
    if (next == entries.size() || value != entries[next].value) return false;
    ++next;
    return true;
  }));
  EXPECT_EQ(next, entries.size());
}

TEST_P(StoreTest, GetEachAnswersInTheOrderAsked) {
  std::vector<std::string> partitions;
  std::vector<Store::Entry> entries;
  std::vector<std::optional<std::string>> expected;
  for (int i = 40; i > 0; --i) {
    partitions.push_back(absl::StrCat("run/", i % 30));
    entries.push_back({partitions.back(), i % 3 == 0 ? "other" : "k", partitions.back()});
    expected.push_back(i % 3 == 0 ? std::nullopt : std::optional(partitions.back()));
  }
  ASSERT_OK(store_->Insert(entries));
  EXPECT_EQ(*store_->GetEach(partitions, "k"), expected);
}

TEST_P(StoreTest, SizeIsAboutThatOfItsRanges) {
  ASSERT_OK(store_->Insert(std::vector<Store::Entry>{{"p", "a", std::string(100'000, 'x')},
                                                     {"p", "c", std::string(900'000, 'x')},
                                                     {"q", "a", std::string(900'000, 'x')}}));
  EXPECT_NEAR(*store_->Size("p", std::vector{KeyRange::All()}), 1'000'000, 500'000);
  EXPECT_EQ(*store_->Size("p", std::vector{KeyRange::Only("b")}), 0);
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
  ASSERT_TRUE(*store_->CompareAndSet(kCatalogPartition, Key(kFormatTag), "2", "1"));
  ASSERT_OK(CheckFormat(*store_));
  EXPECT_EQ(*store_->Get(kCatalogPartition, Key(kFormatTag)), "1");
  ASSERT_OK(RaiseFormat(*store_));
  ASSERT_TRUE(*store_->CompareAndSet(kCatalogPartition, Key(kFormatTag), "2", "7"));
  EXPECT_THAT(CheckFormat(*store_),
              FailsWith(absl::StatusCode::kFailedPrecondition, "format version 7"));
}

INSTANTIATE_TEST_SUITE_P(Engines, StoreTest, testing::ValuesIn(TestEngines()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace outfeed
