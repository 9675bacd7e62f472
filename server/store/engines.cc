#include "server/store/engines.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/store/layout.h"
#include "server/store/mongo/mongo_store.h"
#include "server/store/rocksdb/rocksdb_store.h"
#include "status/macros.h"

namespace outfeed {
namespace {

struct Engine {
  std::string_view scheme;
  absl::StatusOr<std::unique_ptr<Store>> (*open)(std::string_view uri);
  absl::StatusOr<std::string> (*describe)(std::string_view uri);
};

constexpr Engine kEngines[] = {
    {"mongodb://", OpenMongoStore, DescribeMongoStore},
    {"mongodb+srv://", OpenMongoStore, DescribeMongoStore},
};

absl::StatusOr<Engine> EngineOf(std::string_view uri) {
  std::vector<std::string_view> schemes;
  for (const Engine& engine : kEngines) {
    if (uri.starts_with(engine.scheme)) return engine;
    schemes.push_back(engine.scheme);
  }
  return absl::InvalidArgumentError(absl::StrCat("the store's URI must begin with ",
                                                 absl::StrJoin(schemes, " or "),
                                                 "; for the embedded store, give none"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenStore(std::string_view uri,
                                                 const std::string& data_folder) {
  std::unique_ptr<Store> store;
  if (uri.empty()) {
    OUTFEED_ASSIGN_OR_RETURN(store, OpenRocksDbStore(data_folder));
  } else {
    OUTFEED_ASSIGN_OR_RETURN(const Engine engine, EngineOf(uri));
    OUTFEED_ASSIGN_OR_RETURN(store, engine.open(uri));
  }
  OUTFEED_RETURN_IF_ERROR(CheckFormat(*store));
  return store;
}

absl::StatusOr<std::string> DescribeStore(std::string_view uri) {
  OUTFEED_ASSIGN_OR_RETURN(const Engine engine, EngineOf(uri));
  return engine.describe(uri);
}

}  // namespace outfeed
