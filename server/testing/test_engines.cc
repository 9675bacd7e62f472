#include "server/testing/test_engines.h"

#include <cstdint>
#include <cstdlib>

#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "server/store/mongo/mongo_store.h"
#include "server/store/rocksdb/rocksdb_store.h"
#include "server/testing/memory_store.h"

namespace outfeed {
namespace {

constexpr char kMongoVariable[] = "OUTFEED_TEST_MONGODB";

}  // namespace

std::vector<std::string> TestEngines() {
  std::vector<std::string> engines = {"Memory", "RocksDb"};
  if (std::getenv(kMongoVariable) != nullptr) engines.emplace_back("MongoDb");
  return engines;
}

absl::StatusOr<std::unique_ptr<Store>> NewTestStore(std::string_view engine) {
  if (engine == "Memory") return std::make_unique<MemoryStore>();
  absl::BitGen random;
  const std::string name = absl::StrCat("test_", absl::Hex(absl::Uniform<uint64_t>(random)));
  if (engine == "MongoDb") {
    // Nothing here tries again, as the server does, so a busy machine must not time a call out.
    return OpenMongoStore(absl::StrCat("mongodb://", std::getenv(kMongoVariable), "/", name,
                                       "?socketTimeoutMS=200000&serverSelectionTimeoutMS=200000"));
  }
  const char* folder = std::getenv("TEST_TMPDIR");
  return OpenRocksDbStore(absl::StrCat(folder == nullptr ? "/tmp" : folder, "/", name));
}

}  // namespace outfeed
