#include "server/serve.h"

#include <malloc.h>
#include <sys/resource.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "server/base/log.h"
#include "server/services/core.h"
#include "server/settings.h"
#include "server/store/engines.h"
#include "server/transport/auth/dispatch.h"
#include "server/transport/auth/security.h"
#include "server/transport/grpc/grpc_server.h"
#include "server/transport/http/http_server.h"
#include "status/macros.h"

namespace outfeed {
namespace {

absl::Status WritePortFile(const std::string& path, const Address& grpc, const Address& http) {
  const std::string staged = path + ".tmp";
  std::ofstream file(staged);
  file << absl::StrFormat("{\"grpc\": \"%s\", \"http\": \"%s\"}\n", grpc.ToString(),
                          http.ToString());
  file.close();
  if (file.good() && std::rename(staged.c_str(), path.c_str()) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, absl::StrCat("writing the port file ", path));
}

void PrepareProcess() {
  std::signal(SIGPIPE, SIG_IGN);
  // Each writer has a connection, and the usual soft limit is 1,024.
  if (rlimit files; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  // Buffers pass between many threads. With an arena each, every one would keep its own peak.
  mallopt(M_ARENA_MAX, 2);
  // Every batch and query frees megabytes that the next one needs, and faulting them in again is
  // dear.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TOP_PAD, 32 << 20);
}

void ReloadSettings(const std::string& path, Core& core, Authenticator& authenticator) {
  if (path.empty()) return LogInfo("got SIGHUP, and has no --config to read again");
  const absl::StatusOr<ServerSettings> settings = ReadServerSettings(path);
  if (!settings.ok()) {
    return LogError(absl::StrCat("cannot reload the config, so the present one stays: ",
                                 settings.status().message()));
  }
  core.Reconfigure(settings->core);
  authenticator.SetLimits(settings->streams);
  LogInfo(absl::StrCat("reloaded the config from ", path));
}

}  // namespace

absl::Status Serve(const ServeOptions& options) {
  // Every thread inherits this, so only the sigwait below sees these signals.
  sigset_t endings;
  sigemptyset(&endings);
  sigaddset(&endings, SIGTERM);
  sigaddset(&endings, SIGINT);
  sigset_t awaited = endings;
  sigaddset(&awaited, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &awaited, nullptr);
  PrepareProcess();

  OUTFEED_ASSIGN_OR_RETURN(ServerSettings settings, ReadServerSettings(options.config_file));
  OUTFEED_ASSIGN_OR_RETURN(const std::string uri, ReadStoreUri(options.store));
  std::unique_ptr<Store> store;
  std::string place = options.data_folder;
  if (!uri.empty()) {
    OUTFEED_ASSIGN_OR_RETURN(place, DescribeStore(uri));
    OUTFEED_ASSIGN_OR_RETURN(store, AwaitStore(uri, options.http, options.security, endings));
    if (store == nullptr) return absl::OkStatus();
  } else if (!options.decode_only) {
    OUTFEED_ASSIGN_OR_RETURN(store, OpenStore(uri, options.data_folder));
  }
  OUTFEED_ASSIGN_OR_RETURN(
      const auto security,
      Security::Start(
          options.security,
          {store.get(), options.data_folder, {options.grpc, options.http}, settings.streams}));
  // The core alone holds the models, so that a reload frees them.
  OUTFEED_ASSIGN_OR_RETURN(const auto core,
                           options.decode_only
                               ? Core::StartDecodeOnly(std::move(settings.core.decoder))
                               : Core::Start(*store, absl::Now, std::exchange(settings.core, {})));
  MethodTable methods = core->methods();
  security->AddMethods(methods);
  OUTFEED_RETURN_IF_ERROR(CheckDeclarations(methods));

  std::atomic<bool> draining = false;
  const auto readiness = [&] {
    if (draining) return absl::UnavailableError("the server is shutting down");
    return options.decode_only ? absl::OkStatus() : store->Health();
  };
  const TransportParts parts = {methods, security->authenticator(), security->tls(), readiness};
  OUTFEED_ASSIGN_OR_RETURN(const auto grpc_server, GrpcServer::Start(options.grpc, parts));
  OUTFEED_ASSIGN_OR_RETURN(
      const auto http_server,
      HttpServer::Start(options.http, parts, grpc_server->port(), core->ExposeRuns()));
  const Address grpc = {options.grpc.host, grpc_server->port()};
  const Address http = {options.http.host, http_server->port()};
  if (!options.port_file.empty()) {
    OUTFEED_RETURN_IF_ERROR(WritePortFile(options.port_file, grpc, http));
  }
  LogInfo(absl::StrFormat("serving gRPC on %s and the dashboard at %s://%s/, %s", grpc.ToString(),
                          parts.tls == nullptr ? "http" : "https", http.ToString(),
                          options.decode_only ? "for decoding only" : "with its data in " + place));

  for (int signal = 0; sigwait(&awaited, &signal) == 0 && signal == SIGHUP;) {
    ReloadSettings(options.config_file, *core, security->authenticator());
  }
  LogInfo("shutting down");
  draining = true;
  core->EndLongCalls();
  return absl::OkStatus();
}

}  // namespace outfeed
