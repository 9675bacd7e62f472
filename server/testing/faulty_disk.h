#ifndef OUTFEED_SERVER_TESTING_FAULTY_DISK_H_
#define OUTFEED_SERVER_TESTING_FAULTY_DISK_H_

#include <functional>
#include <map>
#include <memory>
#include <string>

namespace rocksdb {
class Env;
}

namespace outfeed {

// A file system for RocksDB that knows which bytes and names have been synced, and so what a power
// cut would leave. It numbers the operations that change anything, and can fail one.
class FaultyDisk {
 public:
  // By name within the folder.
  using Files = std::map<std::string, std::string>;
  // What a power cut would leave now. A clean one leaves only what was synced; a torn one, every
  // name and half of the unsynced bytes of each file.
  using Cut = std::function<Files(bool torn)>;

  struct Options {
    // Called before each operation, from 1 up, while no other can proceed.
    std::function<void(int operation, const Cut& cut)> before;
    // An append that fails writes half of its bytes.
    int failing_operation = 0;
    bool fails_for_lack_of_space = false;
    // As if the store did not ask for its log to be synced.
    bool skips_log_syncs = false;
  };

  explicit FaultyDisk(Options options);
  ~FaultyDisk();

  // For one folder. What is there already counts as neither synced nor there.
  rocksdb::Env* env() { return env_.get(); }

  int operations() const;
  Files CutNow() const;

 private:
  class FileSystem;

  std::shared_ptr<FileSystem> file_system_;
  std::unique_ptr<rocksdb::Env> env_;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TESTING_FAULTY_DISK_H_
