// Every engine, for the tests that all must pass.

#ifndef OUTFEED_SERVER_TESTING_TEST_ENGINES_H_
#define OUTFEED_SERVER_TESTING_TEST_ENGINES_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/store/store.h"

namespace outfeed {

// "Memory" and "RocksDb", and "MongoDb" if OUTFEED_TEST_MONGODB holds the HOST:PORT of one. The
// cluster tests start that, and run these tests with it.
std::vector<std::string> TestEngines();

// An empty one.
absl::StatusOr<std::unique_ptr<Store>> NewTestStore(std::string_view engine);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_TESTING_TEST_ENGINES_H_
