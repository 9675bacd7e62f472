#include "server/transport/address.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace outfeed {
namespace {

TEST(AddressTest, ReadsWhatItWritesAndRefusesWhatIsAmbiguous) {
  for (const char* text : {"localhost:0", "10.0.0.1:65535", "[::1]:7411"}) {
    ASSERT_TRUE(Address::Parse(text).has_value()) << text;
    EXPECT_EQ(Address::Parse(text)->ToString(), text);
  }
  for (const char* text :
       {"", "host", ":80", "::1:80", "[::1:80", "host:65536", "host:-1", "host:http"}) {
    EXPECT_FALSE(Address::Parse(text).has_value()) << text;
  }
}

TEST(AddressTest, LoopbackIsToldWithoutALookup) {
  for (const char* host : {"127.0.0.1", "127.9.9.9", "::1", "LOCALHOST"}) {
    EXPECT_TRUE(Address{host}.IsLoopback()) << host;
  }
  for (const char* host :
       {"0.0.0.0", "::", "128.0.0.1", "127.0.0.1.example.org", "localhost.example.org"}) {
    EXPECT_FALSE(Address{host}.IsLoopback()) << host;
  }
}

}  // namespace
}  // namespace outfeed
