#include "server/store/rocksdb/sync_mark.h"

#include <filesystem>
#include <fstream>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace outfeed {
namespace {

TEST(SyncMarkTest, NeverGoesBackAndReadsAsZeroWhenTorn) {
  const std::string folder = testing::TempDir() + "/sync_mark";
  std::filesystem::remove_all(folder);
  std::filesystem::create_directory(folder);
  EXPECT_EQ(SyncMark::Read(folder), 0);
  SyncMark mark(folder);
  mark.Advance(900);
  mark.Advance(400);
  EXPECT_EQ(SyncMark::Read(folder), 900);
  std::fstream(folder + "/SYNCED", std::ios::in | std::ios::out) << 'x';
  EXPECT_EQ(SyncMark::Read(folder), 0);
}

}  // namespace
}  // namespace outfeed
