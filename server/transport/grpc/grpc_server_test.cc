#include "server/transport/grpc/grpc_server.h"

#include <memory>
#include <string>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/impl/client_unary_call.h"
#include "grpcpp/impl/proto_utils.h"
#include "gtest/gtest.h"
#include "outfeed/v1/ingest.pb.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

// Ends its stream at the first message.
class Refuser : public StreamHandler {
 public:
  explicit Refuser(std::shared_ptr<Stream> stream) : stream_(std::move(stream)) {}

  void OnMessage(std::string) override {
    absl::Status status = absl::FailedPreconditionError(std::string(100'000, 'x'));
    status.SetPayload(kErrorTrailer, absl::Cord("run-deleted"));
    stream_->Finish(status);
  }
  void OnEndOfMessages() override {}
  void OnClosed() override {}

 private:
  const std::shared_ptr<Stream> stream_;
};

TEST(GrpcServerTest, StreamsStatusArrivesWithItsTrailerHoweverLongItsMessage) {
  MethodTable table;
  table
      .AddStream<v1::IngestRequest>(
          [](const auto& stream) { return std::make_shared<Refuser>(stream); })
      .OnOwnProjects(Role::kWrite);
  Authenticator authenticator(nullptr, Audience::kOwnUser, {}, Clock());
  ASSERT_OK(authenticator.Reload());
  ASSERT_OK_AND_ASSIGN(
      const auto server,
      GrpcServer::Start({"127.0.0.1", 0}, {table, authenticator, nullptr, absl::OkStatus}));

  const auto channel = grpc::CreateChannel(absl::StrCat("127.0.0.1:", server->port()),
                                           grpc::InsecureChannelCredentials());
  grpc::ClientContext context;
  v1::IngestResponse response;
  const grpc::Status status = grpc::internal::BlockingUnaryCall(
      channel.get(), {"/outfeed.v1.IngestService/Ingest", grpc::internal::RpcMethod::NORMAL_RPC},
      &context, v1::IngestRequest(), &response);
  EXPECT_EQ(status.error_code(), grpc::StatusCode::FAILED_PRECONDITION);
  const auto trailer = context.GetServerTrailingMetadata().find("outfeed-error");
  ASSERT_NE(trailer, context.GetServerTrailingMetadata().end());
  EXPECT_EQ(trailer->second, "run-deleted");
}

}  // namespace
}  // namespace outfeed
