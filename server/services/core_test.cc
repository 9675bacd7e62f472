#include "server/services/core.h"

#include <algorithm>
#include <atomic>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "outfeed/v1/ingest.pb.h"
#include "outfeed/v1/query.pb.h"
#include "outfeed/v1/run.pb.h"
#include "server/runs/catalog.h"
#include "server/store/bytes.h"
#include "server/testing/memory_store.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

// It keeps all that it is told, even after Finish.
struct RecordingStream : Stream {
  const Call& call() const override { return own_call; }
  void Read() override {
    if (!opened.HasBeenNotified()) opened.Notify();
  }
  void Write(const google::protobuf::MessageLite& response) override {
    durable = static_cast<const v1::IngestResponse&>(response).durable_number();
  }
  void Finish(absl::Status status) override {
    deleted = status.GetPayload(kErrorTrailer).has_value();
  }

  Call own_call;
  absl::Notification opened;
  std::atomic<uint64_t> durable = 0;
  std::atomic<bool> deleted = false;
};

// Of the calling thread: the step after these fails. Background work never does.
thread_local int steps_left = -1;

class CoreTest : public testing::Test {
 protected:
  CoreTest() {
    store_.before_step = [] {
      return steps_left-- == 0 ? absl::UnavailableError("cut") : absl::OkStatus();
    };
  }

  void SetUp() override { ASSERT_OK_AND_ASSIGN(core_, Core::Start(store_, Clock())); }

  // Both messages are in protobuf's text format.
  absl::StatusOr<std::string> Ask(std::string_view name, const std::string& text) {
    for (const Method& method : core_->methods().methods()) {
      if (method.descriptor->name() != name) continue;
      const std::unique_ptr<Method::Message> request(method.request_prototype->New());
      const std::unique_ptr<Method::Message> response(method.response_prototype->New());
      EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, request.get()));
      OUTFEED_RETURN_IF_ERROR(method.handle(Call(), *request, *response));
      std::string answer;
      EXPECT_TRUE(google::protobuf::TextFormat::PrintToString(*response, &answer));
      return answer;
    }
    return absl::UnimplementedError(name);
  }

  MemoryStore store_;
  std::unique_ptr<Core> core_;
};

TEST_F(CoreTest, EveryMethodOfItsServicesIsInTheTableOnceAndSaysWhoMayCallIt) {
  std::multiset<std::string_view> added;
  std::set<const google::protobuf::ServiceDescriptor*> services;
  for (const Method& method : core_->methods().methods()) {
    added.insert(method.descriptor->full_name());
    services.insert(method.descriptor->service());
    EXPECT_NE(method.access.scope, Access::Scope::kUndeclared) << method.descriptor->name();
  }
  std::multiset<std::string_view> declared;
  for (const auto* service : services) {
    for (int i = 0; i < service->method_count(); ++i)
      declared.insert(service->method(i)->full_name());
  }
  EXPECT_EQ(added, declared);
}

TEST_F(CoreTest, BatchThatFollowsThePurgeOfItsRunIsNotAcknowledged) {
  const auto stream = std::make_shared<RecordingStream>();
  const auto& methods = core_->methods().methods();
  auto session = std::ranges::find_if(methods, [](const Method& method) {
                   return method.descriptor->name() == "Ingest";
                 })->open_stream(stream);
  v1::IngestRequest request;
  request.mutable_hello()->mutable_writer()->set_id("w");
  request.mutable_hello()->mutable_writer()->set_run("p/a");
  session->OnMessage(request.SerializeAsString());
  stream->opened.WaitForNotification();

  ASSERT_OK(Ask("DeleteRun", R"(run: "p/a" purge: true)"));
  request.mutable_batch()->set_number(1);
  session->OnMessage(request.SerializeAsString());
  session->OnClosed();
  session = nullptr;
  core_ = nullptr;
  EXPECT_TRUE(stream->deleted);
  EXPECT_EQ(stream->durable, 0);
}

TEST_F(CoreTest, LogWithAnIdIsStoredOnceWhicheverStepFailsAndWhoeverTakesTheRepeat) {
  bool failed = true;
  for (int round = 0; failed; ++round) {
    ASSERT_LT(round, 200);
    const std::string run = absl::StrCat(R"(run: "p/)", round, "\"");
    const auto log = [&](int step) {
      return Ask("Log", absl::StrCat(run, R"( request_id: "id" values { key: "x" } step: )", step));
    };
    ASSERT_OK(log(0));
    steps_left = round / 2;
    failed = !log(1).ok();
    steps_left = -1;
    if (round % 2 == 1) {
      core_ = nullptr;
      SetUp();
    }
    for (const int step : {2, 1, 1, 2, 0}) ASSERT_OK(log(step));
    EXPECT_THAT(*Ask("GetHistory", run + R"( name: "x")"),
                testing::HasSubstr("{\n  steps: 0\n  steps: 1\n  steps: 2\n  v"));
  }
}

TEST_F(CoreTest, StopThatWouldReachNoJobIsRefused) {
  ASSERT_OK(Ask("Log", R"(run: "p/a" values { key: "loss" value: 0.5 })"));
  EXPECT_OK(Ask("StopRun", R"(run: "p/a")"));
  ASSERT_OK_AND_ASSIGN(const std::string id, Catalog(store_, Clock()).IdOf("p/a"));
  ASSERT_OK(store_.Delete(RunPartition(id), std::vector{KeyRange::WithPrefix(Key(kRosterTag))}));
  EXPECT_THAT(Ask("StopRun", R"(run: "p/a")"),
              FailsWith(absl::StatusCode::kFailedPrecondition, "no job has joined"));
}

TEST_F(CoreTest, RunIsLoggedToListedByKindRenamedAndDeleted) {
  ASSERT_OK(Ask("Log", R"(run: "p/a" step: 7 values { key: "loss" value: 0.5 }
                          tensors { key: "w" value { shape: 1 values: 2 } })"));
  ASSERT_OK(Ask("RenameRun", R"(run: "p/a" new_name: "p/b")"));
  using testing::HasSubstr;
  using testing::Not;
  EXPECT_THAT(*Ask("ListSeries", R"(run: "p/b")"),
              AllOf(HasSubstr(R"("loss")"), Not(HasSubstr(R"("w")"))));
  EXPECT_THAT(*Ask("ListSeries", R"(run: "p/b" kind: SERIES_KIND_TENSOR)"),
              AllOf(HasSubstr(R"("w")"), Not(HasSubstr(R"("loss")"))));
  ASSERT_OK(Ask("DeleteRun", R"(run: "p/b")"));
  EXPECT_THAT(Ask("GetRun", R"(run: "p/b")"), FailsWith(absl::StatusCode::kNotFound, "p/b"));
}

}  // namespace
}  // namespace outfeed
