#include "server/watchdog/webhooks/webhook.h"

#include "absl/strings/str_cat.h"
#include "google/protobuf/json/json.h"
#include "status/test_macros.h"

namespace outfeed::watchdog {
namespace {

absl::StatusOr<Webhook> WebhookWith(std::string_view members) {
  config::Webhook config;
  OUTFEED_RETURN_IF_ERROR(google::protobuf::json::JsonStringToMessage(
      absl::StrCat(R"({"url": "https://hooks.example/", )", members, "}"), &config));
  return Webhook::Create(config, "https://outfeed.example/", "/no/such/folder");
}

TEST(WebhookTest, ItWantsOnlyItsRulesAndRuns) {
  ASSERT_OK_AND_ASSIGN(const Webhook webhook,
                       WebhookWith(R"("rules": ["plateau"], "runs": ["speech/*"])"));
  EXPECT_TRUE(webhook.Wants("speech/a", "plateau"));
  EXPECT_FALSE(webhook.Wants("vision/a", "plateau"));
  EXPECT_FALSE(webhook.Wants("speech/a", "divergence"));
}

TEST(WebhookTest, SlackGetsEscapedTextWithALinkAndNoLineTwice) {
  ASSERT_OK_AND_ASSIGN(const Webhook webhook, WebhookWith(R"("format": "slack")"));
  v1::Alert alert;
  alert.set_rule("non_finite_loss");
  alert.set_message("It failed.");
  alert.set_stopped(true);
  v1::GetWhyResponse why;
  why.set_message("It failed.\nHere.");
  EXPECT_EQ(webhook.Body({.name = "a/<!b> é"}, alert, why),
            R"({"text":"a/&lt;!b&gt; é was asked to stop by non_finite_loss\nIt failed.\nHere.\n)"
            R"(https://outfeed.example/#/incident?run=a/%3C%21b%3E%20%C3%A9","mrkdwn":false})");
}

TEST(WebhookTest, WrongSettingIsRefusedByName) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("url_env": "HOOK")", "give one of `url` and `url_env`"},
      {R"("format": "teams")", "choose json or slack"},
      {R"("rules": ["spike"])", R"(there is no rule "spike")"},
      {R"("headers": {"A": "b\r\nC: d"})", R"(the header "A" has a character)"},
      {R"("ca_file": "ca.pem")", "reading /no/such/folder/ca.pem"}};
  for (const auto& [members, complaint] : cases) {
    EXPECT_THAT(WebhookWith(members).status().message(), ::testing::HasSubstr(complaint));
  }
}

}  // namespace
}  // namespace outfeed::watchdog
