#include "server/transport/auth/security.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "formats/line_reader.h"
#include "server/admin/tokens/revoked_tokens.h"
#include "server/admin/tokens/secret.h"
#include "server/admin/tokens/token_store.h"
#include "server/admin/tokens/valid_tokens.h"
#include "server/base/log.h"
#include "server/base/periodic_task.h"
#include "server/services/services.h"
#include "server/store/data_folder.h"
#include "server/transport/auth/staged_file.h"
#include "sockets/owner.h"
#include "status/macros.h"

namespace outfeed {
namespace {

// Logs a failure that repeats only once.
void Report(std::string_view doing, const absl::Status& status, absl::Status& previous) {
  if (std::exchange(previous, status) == status || status.ok()) return;
  LogError(absl::StrCat("cannot reload ", doing, ", so the present ones stay: ", status.message()));
}

absl::Status CheckExposure(const SecurityOptions& options, const Security::Site& site,
                           bool tokens) {
  const auto exposed = std::ranges::find(site.addresses, false, &Address::IsLoopback);
  if (tokens && options.insecure) {
    LogWarning("--insecure has no effect, since this store has tokens");
  }
  if (tokens) {
    if (options.no_tls && exposed != site.addresses.end())
      LogWarning("with --no-tls, tokens are as safe as the network that they cross");
    return absl::OkStatus();
  }
  if (options.insecure) {
    LogWarning("anyone who can reach this server can read, write and delete its runs");
    return absl::OkStatus();
  }
  if (exposed == site.addresses.end()) {
    const absl::Status known = CheckOwnersAreKnown();
    if (known.ok()) return absl::OkStatus();
    return absl::FailedPreconditionError(
        absl::StrCat("the machine's other users cannot be kept out (", known.message(),
                     "); add --insecure if it has none, or else --secure"));
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "refusing to listen on ", exposed->ToString(),
      " without tokens, since anyone who can reach it could read, write and delete every run. "
      "Add --secure, which turns on TLS and writes a first token to ",
      (std::filesystem::path(site.data_folder) / "admin-token").string(),
      "; or add --insecure, on a network that you trust"));
}

// For a file that this start does not need, so that a full disk cannot keep the server down.
bool Publish(const std::filesystem::path& path, std::string_view text) {
  StagedFile file(path);
  absl::Status written = file.Write(text, 0644);
  if (written.ok()) written = file.Commit();
  if (!written.ok()) LogWarning(written.message());
  return written.ok();
}

class RunningSecurity : public Security {
 public:
  RunningSecurity(const Site& site, Audience audience)
      : site_(site),
        authenticator_(site.store, audience, site.stream_limits, absl::Now,
                       RevokedTokens(DataFolder(site.data_folder))),
        pool_({"access", 4, 1 << 20}) {}

  absl::Status Prepare(const SecurityOptions& options) {
    OUTFEED_ASSIGN_OR_RETURN(storage::AccessRecord record, ReadRecord());
    const bool tokens = options.secure || IsSecured(record);
    const std::filesystem::path mark = DataFolder(site_.data_folder).secured_mark_path();
    if (std::error_code ignored;
        !tokens && site_.store != nullptr && std::filesystem::exists(mark, ignored)) {
      return absl::FailedPreconditionError(absl::StrCat(
          "this server had tokens, but its store has none, as after a salvage or the restore of "
          "an earlier backup. Add --secure to make new ones; or remove ",
          mark.string(), " to serve without them"));
    }
    OUTFEED_RETURN_IF_ERROR(CheckExposure(options, site_, tokens));
    // Files come first, so that a mistake in them leaves the store as it was.
    ServerTls::Options tls = {.certificate_file = options.tls_cert,
                              .key_file = options.tls_key,
                              .client_authority_file = options.tls_client_ca};
    if (!options.tls_cert.empty()) {
      OUTFEED_ASSIGN_OR_RETURN(tls_, ServerTls::Load(tls, absl::Now));
    } else if (!tokens && (!options.tls_client_ca.empty() || !options.tls_names.empty())) {
      return absl::InvalidArgumentError(
          "--tls-client-ca and --tls-name need TLS; add --secure, or --tls-cert and --tls-key");
    }
    if (tokens) {
      if (site_.store == nullptr) {
        return absl::InvalidArgumentError("--secure needs a store to keep the tokens in");
      }
      TokenStore token_store(*site_.store, absl::Now);
      OUTFEED_RETURN_IF_ERROR(token_store.Secure());
      if (tls_ == nullptr && !options.no_tls) {
        OUTFEED_ASSIGN_OR_RETURN(record, ReadRecord());
        tls.authority = {record.authority_certificate(), record.authority_key()};
        tls.names = options.tls_names;
        OUTFEED_RETURN_IF_ERROR(UseOwnAuthority(std::move(tls)));
      }
      // A restore may have brought back an admin token that was revoked.
      OUTFEED_RETURN_IF_ERROR(authenticator_.Reload());
      OUTFEED_RETURN_IF_ERROR(ProvideAdminToken(token_store, options.reset_admin_token));
      OUTFEED_RETURN_IF_ERROR(NoteValidTokens());
    }
    OUTFEED_RETURN_IF_ERROR(authenticator_.Reload());
    const auto reload = [this, tokens = absl::Status(), certificates = absl::Status()]() mutable {
      Report("the tokens", authenticator_.Reload(), tokens);
      if (tls_ != nullptr) Report("the TLS certificates", tls_->Refresh(), certificates);
    };
    reloading_.Start("security", Clock(), Authenticator::kReloadInterval, reload);
    return absl::OkStatus();
  }

  Authenticator& authenticator() override { return authenticator_; }
  const ServerTls* tls() const override { return tls_.get(); }

  void AddMethods(MethodTable& table) override {
    if (site_.store == nullptr) return;
    const auto take_up = [this] {
      OUTFEED_RETURN_IF_ERROR(authenticator_.Reload());
      return NoteValidTokens();
    };
    token_parts_.emplace(TokenParts{*site_.store, take_up, authority_der_});
    AddTokenMethods(*token_parts_, pool_, table);
  }

 private:
  absl::StatusOr<storage::AccessRecord> ReadRecord() const {
    if (site_.store == nullptr) return storage::AccessRecord();
    return ReadAccessRecord(*site_.store);
  }

  absl::Status NoteValidTokens() {
    absl::MutexLock lock(noting_mutex_);
    OUTFEED_ASSIGN_OR_RETURN(storage::AccessRecord record, ReadRecord());
    // Another server may revoke them.
    if (site_.store->shared()) record.clear_tokens();
    const DataFolder folder(site_.data_folder);
    const std::string list = ListValidTokens(record);
    if (ReadText(folder.secured_mark_path(), 4 * list.size()).value_or("") == list) {
      return absl::OkStatus();
    }
    if (Publish(folder.secured_mark_path(), list)) return SyncPath(folder.path());
    // No list is safer than one that is out of date, and this takes no room.
    std::error_code ignored;
    std::filesystem::resize_file(folder.secured_mark_path(), 0, ignored);
    return absl::OkStatus();
  }

  std::filesystem::path InDataFolder(std::string_view name) const {
    return std::filesystem::path(site_.data_folder) / name;
  }

  absl::Status UseOwnAuthority(ServerTls::Options tls) {
    for (const Address& address : site_.addresses) {
      const bool has_zone = address.host.find('%') != std::string::npos;
      if (address.host != "0.0.0.0" && address.host != "::" && !has_zone) {
        tls.names.push_back(address.host);
      }
    }
    OUTFEED_ASSIGN_OR_RETURN(authority_der_, ToDer(tls.authority.certificates));
    Publish(InDataFolder("ca.pem"), tls.authority.certificates);
    OUTFEED_ASSIGN_OR_RETURN(tls_, ServerTls::Load(std::move(tls), absl::Now));
    return absl::OkStatus();
  }

  // Of several servers that start together, only the one whose token is stored keeps its file.
  absl::Status ProvideAdminToken(TokenStore& token_store, bool replace) const {
    OUTFEED_ASSIGN_OR_RETURN(const bool has_admin, token_store.HasLastingAdmin());
    if (has_admin && !replace) return absl::OkStatus();
    const std::filesystem::path path = InDataFolder("admin-token");
    OUTFEED_ASSIGN_OR_RETURN(const std::string token, NewToken(authority_der_));
    StagedFile file(path);
    OUTFEED_RETURN_IF_ERROR(file.Write(token + "\n", 0600));
    OUTFEED_ASSIGN_OR_RETURN(const bool set, token_store.SetAdmin(token, replace));
    if (!set) return absl::OkStatus();
    OUTFEED_RETURN_IF_ERROR(file.Commit());
    LogInfo(absl::StrCat("wrote an admin token to ", path.string(),
                         "; make one for a job with: ", "OUTFEED_TOKEN=$(cat ", path.string(),
                         ") outfeed token create NAME --role write --project PROJECT"));
    return absl::OkStatus();
  }

  const Site site_;
  Authenticator authenticator_;
  std::unique_ptr<ServerTls> tls_;
  // What tokens carry. Empty unless the server makes its own certificates.
  std::string authority_der_;
  std::optional<TokenParts> token_parts_;
  // So that an older list never follows a newer one.
  absl::Mutex noting_mutex_;
  WorkPool pool_;
  PeriodicTask reloading_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Security>> Security::Start(const SecurityOptions& options,
                                                          const Site& site) {
  auto security = std::make_unique<RunningSecurity>(
      site, options.insecure ? Audience::kAnyone : Audience::kOwnUser);
  OUTFEED_RETURN_IF_ERROR(security->Prepare(options));
  return security;
}

}  // namespace outfeed
