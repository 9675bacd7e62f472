#include <string>

#include "CLI/CLI.hpp"
#include "server/log/log.h"
#include "server/serve.h"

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

}  // namespace

int main(int argc, char** argv) {
  outfeed::ServeOptions options;
  CLI::App app("Outfeed's server: a flight recorder for model training.", "outfeed-server");
  app.set_version_flag("--version", "outfeed-server 0.1.0");
  app.add_option("--data", options.data_folder, "The folder that holds the runs")
      ->type_name("DIR")
      ->capture_default_str();
  AddAddressOption(app, "--grpc", options.grpc, "Where clients connect; port 0 picks a free one");
  AddAddressOption(app, "--http", options.http, "Where the JSON API and the probes are served");
  app.add_option("--port-file", options.port_file,
                 "Written once ready, with both addresses as JSON")
      ->type_name("FILE");
  app.add_option("--config", options.config_file, "A JSON file of settings")->type_name("FILE");
  app.footer("Example:\n  outfeed-server --data /var/lib/outfeed --grpc 127.0.0.1:7411");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  const absl::Status status = outfeed::Serve(options);
  if (!status.ok()) outfeed::LogError(status.message());
  return status.ok() ? 0 : 1;
}
