#include "server/store/rocksdb/sync_mark.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <tuple>

namespace outfeed {
namespace {

constexpr char kName[] = "/SYNCED";

// The number, and its complement as a check.
using Contents = std::array<uint64_t, 2>;

}  // namespace

uint64_t SyncMark::Read(const std::string& store_path) {
  Contents contents = {};
  std::ifstream(store_path + kName, std::ios::binary)
      .read(reinterpret_cast<char*>(contents.data()), sizeof(contents));
  return contents[0] == ~contents[1] ? contents[0] : 0;
}

SyncMark::SyncMark(const std::string& store_path) : path_(store_path + kName) {}

SyncMark::~SyncMark() {
  if (descriptor_ >= 0) close(descriptor_);
}

void SyncMark::Advance(uint64_t sequence) {
  absl::MutexLock lock(mutex_);
  if (sequence <= sequence_) return;
  if (descriptor_ < 0) descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
  const Contents contents = {sequence, ~sequence};
  // If it fails, the file only lags.
  std::ignore = pwrite(descriptor_, contents.data(), sizeof(contents), 0);
  sequence_ = sequence;
}

uint64_t SyncMark::sequence() {
  absl::MutexLock lock(mutex_);
  return sequence_;
}

}  // namespace outfeed
