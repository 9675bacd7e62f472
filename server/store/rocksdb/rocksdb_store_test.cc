#include "server/store/rocksdb/rocksdb_store.h"

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "server/store/bytes.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

std::string NewFolder() {
  static int count = 0;
  std::string folder = absl::StrCat(testing::TempDir(), "/store", ++count);
  std::filesystem::remove_all(folder);
  return folder;
}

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
