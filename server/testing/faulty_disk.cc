#include "server/testing/faulty_disk.h"

#include <mutex>
#include <utility>

#include "rocksdb/env.h"
#include "rocksdb/file_system.h"

namespace outfeed {
namespace {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;

std::string NameOf(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

// It writes through to real files, which serve the reads, but never waits for a real sync.
class FaultyDisk::FileSystem : public rocksdb::FileSystemWrapper {
 public:
  explicit FileSystem(Options options)
      : FileSystemWrapper(rocksdb::FileSystem::Default()), options_(std::move(options)) {}

  const char* Name() const override { return "FaultyDisk"; }

  IOStatus NewWritableFile(const std::string& path, const rocksdb::FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* file,
                           IODebugContext* debug) override {
    return Operate([&] {
      IOStatus made = target()->NewWritableFile(path, options, file, debug);
      if (!made.ok()) return made;
      const auto contents = names_[NameOf(path)] = std::make_shared<Contents>();
      const bool syncs = !(options_.skips_log_syncs && path.ends_with(".log"));
      *file = std::make_unique<File>(std::move(*file), *this, contents, syncs);
      return made;
    });
  }

  IOStatus NewDirectory(const std::string& path, const IOOptions& options,
                        std::unique_ptr<rocksdb::FSDirectory>* folder,
                        IODebugContext* debug) override {
    IOStatus opened = target()->NewDirectory(path, options, folder, debug);
    if (opened.ok()) *folder = std::make_unique<Folder>(std::move(*folder), *this);
    return opened;
  }

  IOStatus RenameFile(const std::string& from, const std::string& to, const IOOptions& options,
                      IODebugContext* debug) override {
    return Operate([&] {
      if (auto file = names_.extract(NameOf(from))) names_[NameOf(to)] = file.mapped();
      return target()->RenameFile(from, to, options, debug);
    });
  }

  // The worst case is that a deletion reaches the disk at once.
  IOStatus DeleteFile(const std::string& path, const IOOptions& options,
                      IODebugContext* debug) override {
    return Operate([&] {
      names_.erase(NameOf(path));
      synced_names_.erase(NameOf(path));
      return target()->DeleteFile(path, options, debug);
    });
  }

  int operations() {
    const std::scoped_lock lock(mutex_);
    return operations_;
  }

  Files CutNow() {
    const std::scoped_lock lock(mutex_);
    return Leftovers(/*torn=*/false);
  }

 private:
  struct Contents {
    std::string bytes;
    size_t synced = 0;
  };
  using Names = std::map<std::string, std::shared_ptr<Contents>>;

  class File : public rocksdb::FSWritableFileOwnerWrapper {
   public:
    File(std::unique_ptr<rocksdb::FSWritableFile> file, FileSystem& disk,
         std::shared_ptr<Contents> contents, bool syncs)
        : FSWritableFileOwnerWrapper(std::move(file)),
          disk_(disk),
          contents_(std::move(contents)),
          syncs_(syncs) {}

    IOStatus Append(const rocksdb::Slice& data, const IOOptions& options,
                    IODebugContext* debug) override {
      const auto append = [&](size_t size) {
        contents_->bytes.append(data.data(), size);
        return FSWritableFileOwnerWrapper::Append({data.data(), size}, options, debug);
      };
      return disk_.Operate([&] { return append(data.size()); }, [&] { append(data.size() / 2); });
    }

    IOStatus Append(const rocksdb::Slice& data, const IOOptions& options,
                    const rocksdb::DataVerificationInfo&, IODebugContext* debug) override {
      return Append(data, options, debug);
    }

    IOStatus Sync(const IOOptions&, IODebugContext*) override {
      return disk_.Operate([&] {
        if (syncs_) contents_->synced = contents_->bytes.size();
        return IOStatus::OK();
      });
    }

    IOStatus Fsync(const IOOptions& options, IODebugContext* debug) override {
      return Sync(options, debug);
    }

   private:
    FileSystem& disk_;
    const std::shared_ptr<Contents> contents_;
    const bool syncs_;
  };

  class Folder : public rocksdb::FSDirectoryWrapper {
   public:
    Folder(std::unique_ptr<rocksdb::FSDirectory> folder, FileSystem& disk)
        : FSDirectoryWrapper(std::move(folder)), disk_(disk) {}

    IOStatus Fsync(const IOOptions&, IODebugContext*) override {
      return disk_.Operate([&] {
        disk_.synced_names_ = disk_.names_;
        return IOStatus::OK();
      });
    }

    IOStatus FsyncWithDirOptions(const IOOptions& options, IODebugContext* debug,
                                 const rocksdb::DirFsyncOptions&) override {
      return Fsync(options, debug);
    }

   private:
    FileSystem& disk_;
  };

  IOStatus Operate(const std::function<IOStatus()>& succeed,
                   const std::function<void()>& fail = nullptr) {
    const std::scoped_lock lock(mutex_);
    ++operations_;
    if (options_.before) options_.before(operations_, [&](bool torn) { return Leftovers(torn); });
    if (operations_ != options_.failing_operation) return succeed();
    if (fail) fail();
    return options_.fails_for_lack_of_space ? IOStatus::NoSpace("staged by a test")
                                            : IOStatus::IOError("staged by a test");
  }

  Files Leftovers(bool torn) const {
    Files files;
    for (const auto& [name, file] : torn ? names_ : synced_names_) {
      files[name] =
          file->bytes.substr(0, torn ? (file->synced + file->bytes.size()) / 2 : file->synced);
    }
    return files;
  }

  const Options options_;
  std::mutex mutex_;
  int operations_ = 0;
  Names names_;
  Names synced_names_;
};

FaultyDisk::FaultyDisk(Options options)
    : file_system_(std::make_shared<FileSystem>(std::move(options))),
      env_(rocksdb::NewCompositeEnv(file_system_)) {}

FaultyDisk::~FaultyDisk() = default;

int FaultyDisk::operations() const { return file_system_->operations(); }

FaultyDisk::Files FaultyDisk::CutNow() const { return file_system_->CutNow(); }

}  // namespace outfeed
