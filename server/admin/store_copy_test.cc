#include "server/admin/store_copy.h"

#include <string>
#include <vector>

#include "server/runs/copy_holds.h"
#include "server/runs/records.pb.h"
#include "server/store/bytes.h"
#include "server/store/layout.h"
#include "server/testing/memory_store.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

using absl::StatusCode;

class Source : public EmbeddedStore::Snapshot {
 public:
  absl::Status Scan(std::string_view, Visit visit) override {
    for (const auto& [place, value] : contents) {
      if (!visit(place.first, place.second, value)) break;
    }
    return absl::OkStatus();
  }

  MemoryStore::Contents contents;
};

std::string NameOf(const std::string& run_id) {
  storage::NameRecord name;
  name.set_run_id(run_id);
  return name.SerializeAsString();
}

class StoreCopyTest : public testing::Test {
 protected:
  StoreCopyTest() {
    source_.contents = {{{"catalog", "a"}, "tokens"},         {{"catalog", "f"}, "2"},
                        {{"catalog", "np/one"}, NameOf("1")}, {{"catalog", "np/gone"}, NameOf("")},
                        {{"catalog", "psealing/x"}, "1"},     {{"run/1", "m"}, "record"},
                        {{"run/1/0", "j1"}, "batch"},         {{"run/1/0", "j2"}, ""}};
  }

  void Put(const std::string& partition, const std::string& key, const std::string& value) {
    ASSERT_OK(target_.Insert(std::vector<Store::Entry>{{partition, key, value}}));
  }

  Source source_;
  MemoryStore target_;
};

TEST_F(StoreCopyTest, CopiesAPartitionOfManyPages) {
  for (uint32_t i = 0; i < 10'000; ++i) source_.contents[{"run/1/0", Key('c', i)}] = "chunk";
  ASSERT_OK_AND_ASSIGN(const CopyReport report, CopyStore(source_, target_));
  EXPECT_TRUE(target_.contents() == source_.contents);
  EXPECT_EQ(report.runs, 1);
  EXPECT_EQ(report.entries, 10'006);
}

TEST_F(StoreCopyTest, StoresOfDifferentFormatsEndInTheLatest) {
  for (const auto& [ours, theirs] : {std::pair("1", "2"), std::pair("2", "1")}) {
    source_.contents[{"catalog", "f"}] = ours;
    MemoryStore target;
    ASSERT_OK(target.Insert(std::vector<Store::Entry>{{"catalog", "f", theirs}}));
    ASSERT_OK(CopyStore(source_, target).status());
    EXPECT_EQ(*target.Get("catalog", "f"), "2");
    EXPECT_EQ(*target.Get("run/1/0", "j1"), "batch");
  }
}

TEST_F(StoreCopyTest, TargetKeepsItsOwnRunsAndTokens) {
  Put("catalog", "a", "other tokens");
  Put("catalog", "np/two", NameOf("2"));
  Put("run/2", "m", "another record");
  MemoryStore::Contents expected = target_.contents();
  expected.insert(source_.contents.begin(), source_.contents.end());
  ASSERT_OK_AND_ASSIGN(const CopyReport report, CopyStore(source_, target_));
  EXPECT_TRUE(report.tokens_left_out);
  EXPECT_EQ(target_.contents(), expected);
}

TEST_F(StoreCopyTest, TargetThatIsInUseWithoutTokensGetsNone) {
  Put("catalog", "np/two", NameOf("2"));
  ASSERT_OK_AND_ASSIGN(const CopyReport report, CopyStore(source_, target_));
  EXPECT_TRUE(report.tokens_left_out);
  EXPECT_EQ(*target_.Get("catalog", "a"), std::nullopt);
}

TEST_F(StoreCopyTest, NameThatBothUseIsRefusedBeforeAnyWrite) {
  Put("catalog", "np/one", NameOf("2"));
  EXPECT_THAT(CopyStore(source_, target_).status(), FailsWith(StatusCode::kAlreadyExists, "p/one"));
  EXPECT_EQ(target_.contents().size(), 1);
}

TEST_F(StoreCopyTest, RunThatHasMovedOnInTheTargetIsRefusedBeforeAnyWrite) {
  Put("run/1/0", "m", "a manifest");
  EXPECT_THAT(CopyStore(source_, target_).status(),
              FailsWith(StatusCode::kFailedPrecondition, "run/1/0"));
  EXPECT_EQ(target_.contents().size(), 1);
}

TEST_F(StoreCopyTest, CopyCutShortAtAnyStepShowsNoPartialRunAndCanBeFinished) {
  for (int cut_at = 0;; ++cut_at) {
    MemoryStore target;
    int steps = 0;
    target.before_step = [&] {
      return steps++ < cut_at ? absl::OkStatus() : absl::UnavailableError("cut");
    };
    if (CopyStore(source_, target).ok()) break;
    target.before_step = nullptr;
    const MemoryStore::Contents left = target.contents();
    if (left.contains({"catalog", "np/one"})) {
      EXPECT_TRUE(left.contains({"run/1", "m"}) && left.contains({"run/1/0", "j1"}));
    }
    ASSERT_OK(CopyStore(source_, target).status());
    EXPECT_EQ(target.contents(), source_.contents);
  }
}

TEST_F(StoreCopyTest, JobsOfTheCopiedRunsWaitUntilTheirRunsAreThere) {
  class Shared : public MemoryStore {
   public:
    bool shared() const override { return true; }
  };
  const auto check = [](Store& store, const std::string& run, const std::string& run_id) {
    v1::Hello hello;
    hello.mutable_writer()->set_run(run);
    hello.set_run_id(run_id);
    return CheckNotHeld(store, hello);
  };
  for (int cut_at = 0;; ++cut_at) {
    Shared target;
    int steps = 0;
    target.before_step = [&] {
      return steps++ < cut_at ? absl::OkStatus() : absl::UnavailableError("cut");
    };
    const bool done = CopyStore(source_, target).ok();
    target.before_step = nullptr;
    const MemoryStore::Contents left = target.contents();
    const bool there = left.contains({"catalog", "np/one"});
    EXPECT_OK(check(target, "p/new", ""));
    if (!there) {
      EXPECT_THAT(check(target, "p/one", "1"), FailsWith(StatusCode::kUnavailable, "copy-store"));
      EXPECT_FALSE(left.contains({"run/1", "m"}) && check(target, "p/one~1", "").ok());
    }
    if (!done) continue;
    EXPECT_OK(check(target, "p/one", "1"));
    break;
  }
}

TEST_F(StoreCopyTest, EntryThatIsLostOrAlteredOnTheWayFailsVerification) {
  class Faulty : public MemoryStore {
   public:
    absl::Status Insert(std::span<const Entry> entries) override {
      std::vector<Entry> kept(entries.begin(), entries.end());
      if (kept.back().key == "j2") loses ? kept.pop_back() : kept.back().value.push_back('!');
      return MemoryStore::Insert(kept);
    }
    bool loses = false;
  };
  for (const bool loses : {false, true}) {
    Faulty target;
    target.loses = loses;
    EXPECT_THAT(CopyStore(source_, target).status(), FailsWith(StatusCode::kDataLoss, "run/1/0"));
    EXPECT_FALSE(target.contents().contains({"catalog", "np/one"}));
  }
}

}  // namespace
}  // namespace outfeed
