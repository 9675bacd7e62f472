#include "server/store/mongo/uri.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/base/call_once.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace outfeed::mongo {
namespace {

constexpr char kDefaultDatabase[] = "outfeed";

// A URI may give others.
constexpr std::pair<const char*, int> kDefaults[] = {
    {MONGOC_URI_CONNECTTIMEOUTMS, 5'000},
    {MONGOC_URI_SERVERSELECTIONTIMEOUTMS, 5'000},
    // Long enough for most elections. The driver then tries once more.
    {MONGOC_URI_SOCKETTIMEOUTMS, 15'000},
    // More than there are threads, since one that holds a connection may wait for a second.
    {MONGOC_URI_MAXPOOLSIZE, 4096},
};

void StartDriver() {
  // Its warnings quote parts of the URI. What matters also comes back as an error.
  mongoc_log_set_handler(nullptr, nullptr);
  mongoc_init();
}

// With a stray mark in the password, the driver would take the rest of it for a host, a database or
// an option, and go on to name that in errors.
bool HasStrayMarks(std::string_view text) {
  const std::string_view rest = text.substr(text.find("://") + 3);
  const size_t at = rest.rfind('@');
  return at != std::string_view::npos && rest.find_first_of("@/?") < at;
}

std::string Describe(const mongoc_uri_t& uri, std::string_view database) {
  if (const char* name = mongoc_uri_get_srv_hostname(&uri); name != nullptr) {
    return absl::StrCat("mongodb+srv://", name, "/", database);
  }
  std::vector<std::string_view> hosts;
  for (const mongoc_host_list_t* host = mongoc_uri_get_hosts(&uri); host; host = host->next) {
    hosts.emplace_back(host->host_and_port);
  }
  return absl::StrCat("mongodb://", absl::StrJoin(hosts, ","), "/", database);
}

void RequireDurability(mongoc_uri_t& uri) {
  const Owned<mongoc_write_concern_t, mongoc_write_concern_destroy> writes(
      mongoc_write_concern_new());
  mongoc_write_concern_set_wmajority(writes.get(), /*wtimeout_msec=*/30'000);
  mongoc_write_concern_set_journal(writes.get(), true);
  mongoc_uri_set_write_concern(&uri, writes.get());

  // What a weaker read shows may yet be rolled back, and a writer would be told that it is durable.
  const Owned<mongoc_read_concern_t, mongoc_read_concern_destroy> reads(mongoc_read_concern_new());
  mongoc_read_concern_set_level(reads.get(), MONGOC_READ_CONCERN_LEVEL_MAJORITY);
  mongoc_uri_set_read_concern(&uri, reads.get());
  const Owned<mongoc_read_prefs_t, mongoc_read_prefs_destroy> primary(
      mongoc_read_prefs_new(MONGOC_READ_PRIMARY));
  mongoc_uri_set_read_prefs_t(&uri, primary.get());
}

}  // namespace

absl::StatusOr<Uri> Uri::Parse(std::string_view text) {
  static absl::once_flag started;
  absl::call_once(started, StartDriver);

  Uri uri;
  const auto is_control = [](unsigned char byte) { return byte < ' '; };
  if (!HasStrayMarks(text) && std::ranges::none_of(text, is_control)) {
    uri.parsed.reset(mongoc_uri_new_with_error(std::string(text).c_str(), nullptr));
  }
  if (uri.parsed == nullptr) {
    return absl::InvalidArgumentError(
        "the store's URI is not one line of the form [USER:PASSWORD@]HOST[:PORT][,HOST...]"
        "[/DATABASE][?OPTION=VALUE&...] after its scheme, with valid options; in a password or a "
        "value, write @ as %40, : as %3A, / as %2F, ? as %3F and % as %25");
  }
  mongoc_uri_t& parsed = *uri.parsed;
  const char* database = mongoc_uri_get_database(&parsed);
  uri.database = database == nullptr || *database == '\0' ? kDefaultDatabase : database;
  uri.description = Describe(parsed, uri.database);

  for (const auto& [option, value] : kDefaults) {
    if (!mongoc_uri_has_option(&parsed, option)) {
      mongoc_uri_set_option_as_int32(&parsed, option, value);
    }
  }
  if (mongoc_uri_get_appname(&parsed) == nullptr) mongoc_uri_set_appname(&parsed, "outfeed");
  RequireDurability(parsed);
  return uri;
}

}  // namespace outfeed::mongo
