#ifndef OUTFEED_SERVER_STORE_DATA_FOLDER_H_
#define OUTFEED_SERVER_STORE_DATA_FOLDER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace outfeed {

// The folder that --data names, locked against other processes until destruction.
class DataFolder {
 public:
  // Makes the folder if need be.
  static absl::StatusOr<std::unique_ptr<DataFolder>> Create(const std::string& path);
  // Fails unless it has a store.
  static absl::StatusOr<std::unique_ptr<DataFolder>> Open(const std::string& path);

  explicit DataFolder(std::string path) : path_(std::move(path)) {}
  DataFolder(const DataFolder&) = delete;
  DataFolder& operator=(const DataFolder&) = delete;
  ~DataFolder();

  const std::string& path() const { return path_; }
  // RocksDB's folder.
  std::string store_path() const { return path_ + "/store"; }
  // A file that says, apart from the store, that this server has had tokens, and which.
  std::string secured_mark_path() const { return path_ + "/secured"; }
  std::string revoked_tokens_path() const { return path_ + "/revoked"; }

  // Where a restore or a salvage builds a store, as a data folder of its own, until that is whole.
  std::string unfinished_path() const { return path_ + "/unfinished"; }
  // Makes the store that was built there this folder's, which must have none.
  absl::Status AdoptUnfinished() const;
  void RemoveUnfinished() const;

  bool HasStore() const;
  uint64_t StoreBytes() const;

 private:
  absl::Status Lock();

  const std::string path_;
  int descriptor_ = -1;
};

// Makes durable the bytes of a file, or the names in a folder.
absl::Status SyncPath(const std::string& path);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_DATA_FOLDER_H_
