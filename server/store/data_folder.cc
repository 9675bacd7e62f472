#include "server/store/data_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// Root may restore or salvage a store that a service's own user then has to write. For anyone
// else these calls fail or change nothing.
void GiveToOwnerOf(const std::string& model, const std::string& store) {
  struct stat owner;
  if (stat(model.c_str(), &owner) != 0) return;
  std::error_code error;
  for (std::filesystem::directory_iterator file(store, error), end; file != end;
       file.increment(error)) {
    if (lchown(file->path().c_str(), owner.st_uid, owner.st_gid) != 0) return;
  }
  std::ignore = lchown(store.c_str(), owner.st_uid, owner.st_gid);
}

}  // namespace

absl::StatusOr<std::unique_ptr<DataFolder>> DataFolder::Create(const std::string& path) {
  auto folder = std::make_unique<DataFolder>(path);
  std::error_code error;
  const bool made = std::filesystem::create_directories(folder->store_path(), error);
  if (error) {
    return absl::FailedPreconditionError(absl::StrCat("the data folder ", path, " cannot be made (",
                                                      error.message(), "); see --data"));
  }
  if (made || !folder->HasStore()) {
    // It will hold every project's runs, and perhaps the key of the server's authority. Some file
    // systems have no modes.
    chmod(folder->store_path().c_str(), S_IRWXU);
    // RocksDB syncs only its own folder, and a power cut could take the names that lead there.
    // A folder that may not be read was not made here.
    for (auto above = std::filesystem::canonical(path, error); above.has_relative_path();
         above = above.parent_path()) {
      SyncPath(above).IgnoreError();
    }
  }
  OUTFEED_RETURN_IF_ERROR(folder->Lock());
  return folder;
}

absl::StatusOr<std::unique_ptr<DataFolder>> DataFolder::Open(const std::string& path) {
  auto folder = std::make_unique<DataFolder>(path);
  if (!folder->HasStore()) {
    return absl::NotFoundError(
        absl::StrCat("the data folder ", path, " holds no store; see --data"));
  }
  OUTFEED_RETURN_IF_ERROR(folder->Lock());
  return folder;
}

DataFolder::~DataFolder() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status DataFolder::Lock() {
  descriptor_ = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor_ < 0) {
    return absl::ErrnoToStatus(errno, absl::StrCat("opening the data folder ", path_));
  }
  // Where the file system has no such locks, RocksDB's own still keeps a second server out.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return absl::FailedPreconditionError(
        absl::StrCat("the data folder ", path_,
                     " is locked: it is in use by another outfeed-server; stop that one, or "
                     "choose another folder with --data"));
  }
  return absl::OkStatus();
}

absl::Status DataFolder::AdoptUnfinished() const {
  const std::string built = DataFolder(unfinished_path()).store_path();
  GiveToOwnerOf(path_, built);
  if (std::rename(built.c_str(), store_path().c_str()) != 0) {
    return absl::ErrnoToStatus(errno, absl::StrCat("moving ", built, " to ", store_path()));
  }
  OUTFEED_RETURN_IF_ERROR(SyncPath(path_));
  RemoveUnfinished();
  return absl::OkStatus();
}

void DataFolder::RemoveUnfinished() const {
  std::error_code ignored;
  std::filesystem::remove_all(unfinished_path(), ignored);
}

bool DataFolder::HasStore() const {
  std::error_code error;
  return !std::filesystem::is_empty(store_path(), error) && !error;
}

uint64_t DataFolder::StoreBytes() const {
  uint64_t bytes = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator file(store_path(), error), end; file != end;
       file.increment(error)) {
    std::error_code gone;
    const uint64_t size = file->file_size(gone);
    if (!gone) bytes += size;
  }
  return bytes;
}

absl::Status SyncPath(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const int error = descriptor >= 0 && fsync(descriptor) == 0 ? 0 : errno;
  if (descriptor >= 0) close(descriptor);
  return absl::ErrnoToStatus(error, absl::StrCat("syncing ", path));
}

}  // namespace outfeed
