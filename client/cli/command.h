// What a command of `outfeed` is made of. To add one, derive from Command and list it in
// commands/commands.h and commands.cc.

#ifndef OUTFEED_CLIENT_CLI_COMMAND_H_
#define OUTFEED_CLIENT_CLI_COMMAND_H_

#include <concepts>
#include <cstddef>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "formats/encoding.h"
#include "formats/text/quote.h"
#include "status/macros.h"

namespace outfeed {

class Client;

namespace cli {

// Stores one word of the command line, or says what is wrong with it.
using Setter = std::function<absl::Status(std::string_view)>;

// Text, which must be UTF-8.
Setter Into(std::string& target);
// A file's name, which may be any bytes.
Setter IntoPath(std::string& target);
Setter Into(double& target);
// A date with an optional time and zone, in UTC if it has none; or a duration before now.
Setter Into(absl::Time& target);
// A duration such as 90s or 5m, or a number of seconds.
Setter Into(absl::Duration& target);

template <std::integral Integer>
Setter Into(Integer& target,
            std::type_identity_t<Integer> lowest = std::numeric_limits<Integer>::min(),
            std::type_identity_t<Integer> highest = std::numeric_limits<Integer>::max()) {
  return [&target, lowest, highest](std::string_view word) {
    if (absl::SimpleAtoi(word, &target) && target >= lowest && target <= highest) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(
        absl::StrCat(Quoted(word), " is not a whole number from ", lowest, " to ", highest));
  };
}

template <typename T, typename... Limits>
Setter Into(std::optional<T>& target, Limits... limits) {
  return [&target, limits...](std::string_view word) {
    return Into(target.emplace(), limits...)(word);
  };
}

template <typename T>
Setter Into(std::vector<T>& target) {
  return [&target](std::string_view word) { return Into(target.emplace_back())(word); };
}

// Calls `choose` with the index of the word among `words`.
Setter OneOf(std::vector<std::string> words, std::function<void(size_t)> choose);
// The words of a setter that OneOf made, and none for any other.
std::vector<std::string> ChoicesOf(const Setter& set);

struct Parameter {
  // "RUN" for a positional argument, "--last" or "-n,--last" for an option.
  std::string name;
  // What an option takes, such as "N". Empty for a flag. This, or an argument's name, also says
  // what the shell completes: runs for RUN, files for FILE and PATH, folders for a name ending in
  // DIR.
  std::string value_name;
  std::string help;
  Setter set;
  bool required = false;
  bool repeated = false;
  // Options, listed before this one, that cannot be given with it.
  std::vector<std::string> excludes;

  Parameter Required() &&;
  Parameter Optional() &&;
  Parameter Repeated() &&;
  Parameter Excludes(std::string option) &&;
};

// Positional, and required.
Parameter Argument(std::string name, std::string help, Setter set);
Parameter Option(std::string name, std::string value_name, std::string help, Setter set);
Parameter Flag(std::string name, std::string help, bool& target);
// --encoding, for a command that reads users' text files.
Parameter EncodingOption(TextEncoding& target);

struct Usage {
  std::string name;
  std::string summary;
  std::vector<Parameter> parameters;
  // Follows the options in the help.
  std::string notes;
  // Whole command lines, at least one.
  std::vector<std::string> examples;
};

// What the options that all commands share come to.
struct Context {
  const Client& client;
  // As --server gave it, or empty.
  std::string server;
  bool json = false;
};

class Command {
 public:
  virtual ~Command() = default;

  // The parameters' setters may point into this object.
  virtual Usage Describe() = 0;

  // Prints the result. The caller prints an error, and exits with 1, or with 2 for a UsageError.
  virtual absl::Status Execute(const Context& context) = 0;
};

absl::Status UsageError(std::string_view message);
bool IsUsageError(const absl::Status& status);

// Calls the setters of `program`, whose parameters may come before or after the command, and of the
// command that `arguments` name, and returns that command's index. Returns nothing after printing
// the help or the version. Every failure is a UsageError.
absl::StatusOr<std::optional<size_t>> ParseCommandLine(const Usage& program,
                                                       std::string_view version,
                                                       std::span<const Usage> commands,
                                                       std::span<const char* const> arguments);

}  // namespace cli
}  // namespace outfeed

#endif  // OUTFEED_CLIENT_CLI_COMMAND_H_
