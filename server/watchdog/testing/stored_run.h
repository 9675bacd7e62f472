#ifndef OUTFEED_SERVER_WATCHDOG_TESTING_STORED_RUN_H_
#define OUTFEED_SERVER_WATCHDOG_TESTING_STORED_RUN_H_

#include <string>

#include "absl/strings/str_cat.h"
#include "server/runs/catalog.h"
#include "server/runs/writer_status.h"
#include "server/testing/memory_store.h"
#include "server/watchdog/testing/rule_tester.h"
#include "status/test_macros.h"

namespace outfeed::watchdog {

// A run in a store of its own, with a clock that the test sets. Its attempt is "launch".
class StoredRunTest : public ::testing::Test {
 protected:
  StoredRunTest() { Enrol(0); }

  // The writer's id is its rank.
  Enrolment Enrol(uint32_t rank) {
    v1::Hello hello;
    v1::Writer& writer = *hello.mutable_writer();
    writer.set_id(absl::StrCat(rank));
    writer.set_run("tests/run");
    writer.set_rank(rank);
    writer.set_world_size(4);
    writer.set_launch_id("launch");
    Enrolment enrolment = catalog_.Enrol(hello, now_).value();
    EXPECT_OK(RecordHeartbeat(store_, enrolment, now_));
    run_id_ = enrolment.run_id;
    return enrolment;
  }

  RunView View() { return catalog_.ViewById(run_id_).value(); }

  absl::Time now_ = kNow;
  MemoryStore store_;
  Catalog catalog_{store_, [this] { return now_; }};
  std::string run_id_;
};

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_TESTING_STORED_RUN_H_
