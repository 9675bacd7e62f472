#include <functional>
#include <iostream>
#include <sstream>
#include <string>
#include <utility>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "openssl/crypto.h"
#include "server/admin/restore.h"
#include "server/admin/salvage/salvage.h"
#include "server/admin/store_copy.h"
#include "server/base/log.h"
#include "server/serve.h"
#include "version/version.h"

namespace {

void AddAddressOption(CLI::App& app, const std::string& flag, outfeed::Address& address,
                      const std::string& description) {
  const auto set = [flag, &address](const std::string& text) {
    const auto parsed = outfeed::Address::Parse(text);
    if (!parsed.has_value()) throw CLI::ValidationError(flag, "'" + text + "' is not HOST:PORT");
    address = *parsed;
  };
  app.add_option_function<std::string>(flag, set, description)
      ->type_name("HOST:PORT")
      ->default_str(address.ToString());
}

void AddSecurityOptions(CLI::App& app, outfeed::SecurityOptions& options) {
  const std::string group = "SECURITY";
  const auto flag = [&](const std::string& name, bool& target, const std::string& description) {
    return app.add_flag(name, target, description)->group(group);
  };
  const auto file = [&](const std::string& name, std::string& target,
                        const std::string& description) {
    // An unset shell variable must not switch a protection off.
    const auto named = [](const std::string& path) {
      return path.empty() ? "the name is empty" : "";
    };
    return app.add_option(name, target, description)->type_name("FILE")->check(named)->group(group);
  };
  CLI::Option* secure =
      flag("--secure", options.secure,
           "Turn on tokens and TLS, for good; writes a first token to DIR/admin-token");
  flag("--insecure", options.insecure, "Without tokens, serve other users and machines too")
      ->excludes(secure);
  flag("--reset-admin-token", options.reset_admin_token, "Replace the token named admin")
      ->needs(secure);
  CLI::Option* certificate =
      file("--tls-cert", options.tls_cert, "A certificate to use in place of the server's own");
  certificate->needs(file("--tls-key", options.tls_key, "Its private key")->needs(certificate));
  CLI::Option* clients = file("--tls-client-ca", options.tls_client_ca,
                              "Accept only clients with a certificate from these authorities");
  CLI::Option* names = app.add_option("--tls-name", options.tls_names,
                                      "A further name for the server's own certificate")
                           ->type_name("HOST")
                           ->allow_extra_args(false)
                           ->excludes(certificate)
                           ->group(group);
  flag("--no-tls", options.no_tls, "Leave TLS to a proxy in front")
      ->excludes(certificate, clients, names);
}

void AddStoreOptions(CLI::App& app, outfeed::StoreUriOptions& options) {
  CLI::Option* uri = app.add_option("--store", options.uri,
                                    "A MongoDB that servers share; by default OUTFEED_STORE")
                         ->type_name("URI");
  app.add_option("--store-file", options.file,
                 "Holds that URI, and so keeps its password out of sight")
      ->type_name("FILE")
      ->excludes(uri);
}

// A URI here would be made a folder, and its password logged.
std::string CheckFolder(const std::string& path) {
  return path.find("://") == std::string::npos ? "" : "this is a folder; a URI goes after --store";
}

struct LogOptions {
  std::string format = "text";
  std::string level = "info";

  void Apply() const {
    using outfeed::LogLevel;
    outfeed::ConfigureLog(format == "json" ? outfeed::LogFormat::kJson : outfeed::LogFormat::kText,
                          level == "error"     ? LogLevel::kError
                          : level == "warning" ? LogLevel::kWarning
                                               : LogLevel::kInfo);
  }
};

void AddLogOptions(CLI::App& app, LogOptions& options) {
  app.add_option("--log-format", options.format, "Of the log, on standard error")
      ->check(CLI::IsMember({"text", "json"}))
      ->capture_default_str();
  app.add_option("--log-level", options.level, "The least that is logged")
      ->check(CLI::IsMember({"info", "warning", "error"}))
      ->capture_default_str();
}

// Work on files that no server is using, in place of serving. It returns what to print.
using Task = std::function<absl::StatusOr<std::string>()>;

struct StoreCommands {
  std::string backup;
  std::string output;
  bool keep_tokens = false;
  // Null unless one was given.
  Task chosen;

  void AddTo(CLI::App& app, std::string& data, outfeed::StoreUriOptions& target) {
    const auto add = [&](const std::string& name, const std::string& description, Task task) {
      CLI::App* command = app.add_subcommand(name, description);
      command->add_option("--data", data, "The data folder")
          ->type_name("DIR")
          ->check(CheckFolder)
          ->capture_default_str();
      return command->callback([this, task = std::move(task)] { chosen = task; });
    };
    CLI::App* restore =
        add("restore", "Make a data folder from what `outfeed backup` wrote", [this, &data] {
          return outfeed::Restore(backup, data, keep_tokens);
        })->footer("Example:\n  outfeed-server restore /backups/monday --data /var/lib/outfeed");
    restore->add_option("BACKUP", backup, "The backup's folder")->type_name("DIR")->required();
    restore->add_flag(
        "--keep-tokens", keep_tokens,
        "Keep the backup's tokens, though a new data folder cannot tell which were revoked since");
    add("verify", "Look for damage in a data folder, or in a backup",
        [this, &data, &app] {
          return app.get_subcommand("verify")->count("--backup") > 0 ? outfeed::VerifyBackup(backup)
                                                                     : outfeed::VerifyStore(data);
        })
        ->footer("Example:\n  outfeed-server verify --data /var/lib/outfeed")
        ->add_option("--backup", backup, "A backup's folder")
        ->type_name("DIR")
        ->excludes("--data");
    add("salvage", "Keep what can be read of a damaged data folder, and say what was lost",
        [this, &data] { return outfeed::Salvage(data, output); })
        ->footer("Example:\n  outfeed-server salvage --data /var/lib/outfeed")
        ->add_option("--output", output, "A new data folder for the result, in place of --data")
        ->type_name("DIR");
    AddStoreOptions(*add("copy-store", "Copy a data folder into MongoDB, and verify the copy",
                         [&data, &target] { return outfeed::CopyEmbeddedStore(data, target); })
                         ->footer("Example:\n  outfeed-server copy-store --data /var/lib/outfeed "
                                  "--store mongodb://db.example.org/outfeed"),
                    target);
  }

  absl::Status Run() const {
    const absl::StatusOr<std::string> report = chosen();
    if (report.ok()) std::cout << *report << '\n';
    return report.status();
  }
};

}  // namespace

int main(int argc, char** argv) {
  // gRPC's threads may outlive main, and must not meet OpenSSL freeing its state at exit.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  outfeed::ServeOptions options;
  CLI::App app("Outfeed's server: a flight recorder for model training.", "outfeed-server");
  app.set_version_flag("--version", std::string("outfeed-server ") + outfeed::kVersion);
  app.add_option("--data", options.data_folder, "The folder that holds the runs")
      ->type_name("DIR")
      ->check(CheckFolder)
      ->capture_default_str();
  AddStoreOptions(app, options.store);
  app.add_flag("--decode-only", options.decode_only, "Only decode, and keep no runs");
  AddAddressOption(app, "--grpc", options.grpc, "Where clients connect; port 0 picks a free one");
  AddAddressOption(app, "--http", options.http, "For the dashboard, the JSON API and /metrics");
  app.add_option("--port-file", options.port_file,
                 "Written once ready, with both addresses as JSON")
      ->type_name("FILE");
  app.add_option("--config", options.config_file, "A JSON file of settings")->type_name("FILE");
  LogOptions log;
  AddLogOptions(app, log);
  AddSecurityOptions(app, options.security);
  app.footer(
      "Examples:\n  outfeed-server --data /var/lib/outfeed\n"
      "  outfeed-server --secure --grpc 0.0.0.0:7411 --http 0.0.0.0:7412");
  StoreCommands commands;
  commands.AddTo(app, options.data_folder, options.store);
  app.require_subcommand(0, 1);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::ostringstream complaint;
    if (app.exit(error, std::cout, complaint) == 0) return 0;
    std::cerr << absl::StripAsciiWhitespace(outfeed::WithoutSecrets(complaint.str())) << '\n';
    return 2;
  }

  log.Apply();
  const absl::Status status = commands.chosen ? commands.Run() : outfeed::Serve(options);
  if (!status.ok()) outfeed::LogError(outfeed::WithoutSecrets(status.message()));
  return status.ok() ? 0 : 1;
}
