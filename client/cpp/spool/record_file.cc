#include "client/cpp/spool/record_file.h"

#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "status/macros.h"
#include "zlib.h"

namespace outfeed {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMarker = "\xf5OFR";
constexpr size_t kSearchBytes = 1 << 16;

struct [[gnu::packed]] HeaderLayout {
  std::array<char, 4> marker;
  RecordType type;
  uint64_t number;
  uint32_t length;
  uint32_t payload_crc;
  uint32_t crc;
};
static_assert(sizeof(HeaderLayout) == kRecordHeaderBytes);

uint32_t Crc(const void* data, size_t size) {
  return crc32_z(0, static_cast<const Bytef*>(data), size);
}

std::optional<RecordHeader> ParseHeader(std::string_view bytes, uint64_t offset) {
  if (bytes.size() < kRecordHeaderBytes || !bytes.starts_with(kMarker)) return std::nullopt;
  HeaderLayout layout;
  std::memcpy(&layout, bytes.data(), sizeof layout);
  if (layout.crc != Crc(&layout, offsetof(HeaderLayout, crc))) return std::nullopt;
  return RecordHeader{layout.type, layout.number, layout.length, layout.payload_crc, offset};
}

}  // namespace

absl::StatusOr<std::unique_ptr<RecordFile>> RecordFile::Open(std::filesystem::path path,
                                                             Mode mode) {
  const int descriptor = open(path.c_str(), static_cast<int>(mode) | O_CLOEXEC, 0600);
  if (const int error = errno; descriptor < 0) {
    return absl::ErrnoToStatus(
        error, (mode == Mode::kRead ? "cannot open " : "cannot create ") + path.string());
  }
  return std::unique_ptr<RecordFile>(new RecordFile(std::move(path), descriptor));
}

RecordFile::~RecordFile() { close(descriptor_); }

absl::Status RecordFile::Append(RecordType type, uint64_t number, std::string_view payload) {
  HeaderLayout layout = {.type = type,
                         .number = number,
                         .length = static_cast<uint32_t>(payload.size()),
                         .payload_crc = Crc(payload.data(), payload.size())};
  std::memcpy(&layout, kMarker.data(), kMarker.size());
  layout.crc = Crc(&layout, offsetof(HeaderLayout, crc));
  return Write({reinterpret_cast<const char*>(&layout), sizeof layout}, payload);
}

absl::Status RecordFile::AppendZeros(size_t bytes) { return Write({}, std::string(bytes, '\0')); }

absl::Status RecordFile::Write(std::string_view head, std::string_view payload) {
  while (!head.empty() || !payload.empty()) {
    const iovec parts[] = {{const_cast<char*>(head.data()), head.size()},
                           {const_cast<char*>(payload.data()), payload.size()}};
    const ssize_t written = writev(descriptor_, parts, 2);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return Failure("write");
    const size_t of_head = std::min<size_t>(written, head.size());
    head.remove_prefix(of_head);
    payload.remove_prefix(written - of_head);
  }
  return absl::OkStatus();
}

absl::Status RecordFile::SyncToDisk() {
  return fsync(descriptor_) == 0 ? absl::OkStatus() : Failure("sync");
}

bool RecordFile::IsRemoved() const {
  struct stat facts;
  return fstat(descriptor_, &facts) == 0 && facts.st_nlink == 0;
}

absl::StatusOr<RecordFile::Search> RecordFile::Find(uint64_t offset) {
  // Only bytes below the size seen first are trusted, since an append may be under way.
  struct stat facts;
  if (fstat(descriptor_, &facts) != 0) return Failure("read");
  const uint64_t file_bytes = facts.st_size;
  if (offset + kRecordHeaderBytes > file_bytes) return Search{};
  OUTFEED_ASSIGN_OR_RETURN(const std::string bytes, Read(offset, kRecordHeaderBytes));
  Search search = {ParseHeader(bytes, offset)};
  if (!search.header) {
    OUTFEED_ASSIGN_OR_RETURN(search, SearchPastDamage(offset, file_bytes));
  }
  if (search.header && search.header->end() > file_bytes) search.header.reset();
  return search;
}

absl::StatusOr<RecordFile::Search> RecordFile::SearchPastDamage(uint64_t offset,
                                                                uint64_t file_bytes) {
  bool only_zeros = true;
  for (; offset < file_bytes; offset += kSearchBytes) {
    // The blocks overlap, so that each header lies whole in one.
    OUTFEED_ASSIGN_OR_RETURN(const std::string block,
                             Read(offset, kSearchBytes + kRecordHeaderBytes));
    only_zeros &= block.find_first_not_of('\0') == std::string::npos;
    for (size_t at = block.find(kMarker); at < kSearchBytes; at = block.find(kMarker, at + 1)) {
      if (auto header = ParseHeader(std::string_view(block).substr(at), offset + at)) {
        return Search{header, /*passed_damage=*/true};
      }
    }
  }
  return Search{.passed_damage = !only_zeros};
}

absl::StatusOr<std::optional<std::string>> RecordFile::ReadPayload(const RecordHeader& header) {
  OUTFEED_ASSIGN_OR_RETURN(std::string payload,
                           Read(header.offset + kRecordHeaderBytes, header.length));
  if (Crc(payload.data(), payload.size()) != header.payload_crc) return std::nullopt;
  return payload;
}

absl::StatusOr<std::string> RecordFile::Read(uint64_t offset, size_t size) {
  std::string bytes(size, '\0');
  size_t done = 0;
  while (done < size) {
    const ssize_t count =
        pread(descriptor_, bytes.data() + done, size - done, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return Failure("read");
    done += std::max<ssize_t>(count, 0);
  }
  bytes.resize(done);
  return bytes;
}

absl::Status RecordFile::Failure(std::string_view verb) const {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", verb, " ", path_.string()));
}

}  // namespace outfeed
