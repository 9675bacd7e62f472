#include "server/watchdog/webhooks/webhook.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "absl/crc/crc32c.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "formats/text/pattern.h"
#include "formats/text/quote.h"
#include "google/protobuf/json/json.h"
#include "server/watchdog/rules/rules.h"
#include "status/macros.h"

namespace outfeed::watchdog {
namespace {

std::string PercentEncoded(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || c == '/' || c == '-' || c == '_' || c == '.') {
      encoded += c;
    } else {
      absl::StrAppendFormat(&encoded, "%%%02X", static_cast<uint8_t>(c));
    }
  }
  return encoded;
}

// So that a name such as <!channel> stays text.
std::string ForSlack(std::string_view text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

std::string Json(const google::protobuf::Message& message) {
  google::protobuf::json::PrintOptions options;
  options.always_print_fields_with_no_presence = true;
  std::string json;
  google::protobuf::json::MessageToJsonString(message, &json, options).IgnoreError();
  return json;
}

}  // namespace

absl::StatusOr<Webhook> Webhook::Create(const config::Webhook& config,
                                        std::string_view dashboard_url,
                                        const std::filesystem::path& folder) {
  if (config.url().empty() == config.url_env().empty()) {
    return absl::InvalidArgumentError("give one of `url` and `url_env`");
  }
  const char* url =
      config.url().empty() ? std::getenv(config.url_env().c_str()) : config.url().c_str();
  if (url == nullptr) {
    return absl::InvalidArgumentError(
        absl::StrCat("the environment variable ", Quoted(config.url_env()), " is not set"));
  }
  if (!config.format().empty() && config.format() != "json" && config.format() != "slack") {
    return absl::InvalidArgumentError(
        absl::StrCat("there is no format ", Quoted(config.format()), "; choose json or slack"));
  }
  for (const std::string& rule : config.rules()) OUTFEED_RETURN_IF_ERROR(CheckRuleName(rule));

  Webhook webhook;
  webhook.config_ = config;
  webhook.runs_ = std::vector<Pattern>(config.runs().begin(), config.runs().end());
  webhook.dashboard_url_ = absl::StripSuffix(dashboard_url, "/");
  OUTFEED_ASSIGN_OR_RETURN(webhook.target_,
                           HttpTarget::Parse(std::string(absl::StripAsciiWhitespace(url))));
  webhook.key_ = static_cast<uint32_t>(absl::ComputeCrc32c(absl::StrCat(url, config.format())));
  for (const auto& [name, value] : config.headers()) {
    const auto fits_name = [](char c) { return absl::ascii_isgraph(c) && c != ':'; };
    if (name.empty() || !std::ranges::all_of(name, fits_name) ||
        std::ranges::any_of(value, absl::ascii_iscntrl)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the header ", Quoted(name), " has a character that HTTP does not allow"));
    }
    webhook.target_.headers[name] = value;
  }
  if (!config.ca_file().empty()) {
    webhook.target_.ca_file = folder / config.ca_file();
    if (access(webhook.target_.ca_file.c_str(), R_OK) != 0) {
      return absl::ErrnoToStatus(errno, absl::StrCat("reading ", webhook.target_.ca_file));
    }
  }
  return webhook;
}

bool Webhook::Wants(std::string_view run_name, std::string_view rule) const {
  return (config_.rules().empty() || std::ranges::count(config_.rules(), rule) > 0) &&
         (runs_.empty() || MatchesAny(runs_, run_name));
}

std::string Webhook::Body(const RunView& run, const v1::Alert& alert,
                          const v1::GetWhyResponse& why) const {
  const std::string link =
      dashboard_url_.empty()
          ? ""
          : absl::StrCat(dashboard_url_, "/#/incident?run=", PercentEncoded(run.name));
  if (config_.format() != "slack") {
    config::JsonNotice notice;
    notice.set_id(absl::StrCat(run.id, "-", alert.number(), alert.stopped() ? "-stop" : ""));
    notice.set_run(run.name);
    *notice.mutable_alert() = alert;
    notice.set_why(why.message());
    if (why.has_cause()) *notice.mutable_cause() = why.cause();
    notice.set_url(link);
    return Json(notice);
  }
  std::string text = absl::StrCat(run.name, alert.stopped() ? " was asked to stop by " : " raised ",
                                  alert.rule(), "\n");
  const std::string& told = why.message();
  if (!why.has_cause() && !absl::StrContains(told, alert.message())) {
    absl::StrAppend(&text, alert.message(), told.empty() ? "" : "\n");
  }
  absl::StrAppend(&text, told, link.empty() ? "" : "\n", link);
  config::SlackNotice notice;
  notice.set_text(ForSlack(text));
  return Json(notice);
}

}  // namespace outfeed::watchdog
