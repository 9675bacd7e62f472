#include "sockets/owner.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <utility>

#include "gtest/gtest.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

class OwnerTest : public testing::Test {
 protected:
  void SetUp() override {
    sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof(address);
    ASSERT_EQ(bind(listener_, generic, size), 0);
    ASSERT_EQ(listen(listener_, 1), 0);
    ASSERT_EQ(getsockname(listener_, generic, &size), 0);
    to_.port = ntohs(address.sin_port);
    ASSERT_EQ(connect(caller_, generic, size), 0);
    ASSERT_EQ(getsockname(caller_, generic, &size), 0);
    from_.port = ntohs(address.sin_port);
  }

  void TearDown() override {
    close(caller_);
    close(listener_);
  }

  const int listener_ = socket(AF_INET, SOCK_STREAM, 0);
  int caller_ = socket(AF_INET, SOCK_STREAM, 0);
  SocketAddress from_ = {"127.0.0.1"};
  SocketAddress to_ = {"127.0.0.1"};
};

TEST_F(OwnerTest, BothEndsAreThisUsers) {
  EXPECT_EQ(OwnerOfListener(to_), absl::StatusOr<uid_t>(geteuid()));
  ASSERT_EQ(shutdown(caller_, SHUT_WR), 0);
  EXPECT_EQ(OwnerOfConnection(from_, to_), absl::StatusOr<uid_t>(geteuid()));
}

TEST_F(OwnerTest, AClosedSocketIsNobodys) {
  close(std::exchange(caller_, -1));
  EXPECT_TRUE(absl::IsNotFound(OwnerOfConnection(from_, to_).status()));
}

TEST_F(OwnerTest, AListenerDoesNotStandInForAConnection) {
  EXPECT_TRUE(absl::IsNotFound(OwnerOfConnection(to_, {"127.0.0.1", 1}).status()));
}

}  // namespace
}  // namespace outfeed
