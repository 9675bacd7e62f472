#include "client/transfer/existing_points.h"

#include <array>
#include <map>
#include <random>
#include <utility>
#include <vector>

#include "status/test_macros.h"

namespace outfeed {
namespace {

TEST(ExistingPointsTest, CrossesOffAsAMultisetDoesWhateverItsMemory) {
  for (const size_t max_cached_bytes : {0, 10'000, 10'000'000}) {
    std::mt19937 random(max_cached_bytes);
    const auto any_key = [&] {
      return ExistingPoints::Key{static_cast<int64_t>(random() % 400) - 200, random() % 3};
    };
    ExistingPoints held(max_cached_bytes);
    std::array<ExistingPoints::Series, 3> series;
    std::map<std::pair<size_t, ExistingPoints::Key>, int> model;
    for (int page = 0; page < 12; ++page) {
      std::vector<ExistingPoints::Key> keys(random() % 700);
      for (ExistingPoints::Key& key : keys) ++model[{page % series.size(), key = any_key()}];
      ASSERT_OK(held.Add(series[page % series.size()], std::move(keys)));
      for (int i = 0; i < 1000; ++i) {
        const std::pair point(random() % series.size(), any_key());
        ASSERT_OK_AND_ASSIGN(const bool found, held.CrossOff(series[point.first], point.second));
        ASSERT_EQ(found, model[point] > 0);
        model[point] -= found;
      }
    }
  }
}

}  // namespace
}  // namespace outfeed
