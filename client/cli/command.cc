#include "client/cli/command.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/cord.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "formats/instant.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"

namespace outfeed::cli {
namespace {

constexpr std::string_view kUsagePayload = "outfeed.cli/usage";

absl::Status NotA(std::string_view word, std::string_view wanted) {
  return absl::InvalidArgumentError(absl::StrCat(Quoted(word), " is not ", wanted));
}

struct ChoiceSetter {
  std::vector<std::string> words;
  std::function<void(size_t)> choose;

  absl::Status operator()(std::string_view word) const {
    const auto found = std::ranges::find(words, word);
    if (found == words.end()) return NotA(word, "one of " + absl::StrJoin(words, ", "));
    choose(found - words.begin());
    return absl::OkStatus();
  }
};

}  // namespace

Setter Into(std::string& target) {
  return [&target](std::string_view word) {
    target = word;
    return IsUtf8(word) ? absl::OkStatus() : NotA(word, "UTF-8 text");
  };
}

Setter IntoPath(std::string& target) {
  return [&target](std::string_view word) {
    target = word;
    return absl::OkStatus();
  };
}

Setter Into(double& target) {
  return [&target](std::string_view word) {
    return absl::SimpleAtod(word, &target) && !std::isnan(target) ? absl::OkStatus()
                                                                  : NotA(word, "a number");
  };
}

Setter Into(absl::Time& target) {
  return [&target](std::string_view word) {
    if (const std::optional<absl::Time> time = ParseInstant(word)) {
      target = *time;
    } else if (absl::Duration ago; absl::ParseDuration(word, &ago) && ago > absl::ZeroDuration()) {
      target = absl::Now() - ago;
    } else {
      return NotA(word,
                  "a time such as 2026-01-31T14:05:09 (UTC), 2026-01-31T15:05+01:00, or 15m (ago)");
    }
    return absl::OkStatus();
  };
}

Setter Into(absl::Duration& target) {
  return [&target](std::string_view word) {
    const bool parsed =
        absl::ParseDuration(word, &target) || absl::ParseDuration(absl::StrCat(word, "s"), &target);
    return parsed && target > absl::ZeroDuration() ? absl::OkStatus()
                                                   : NotA(word, "a duration such as 90s or 5m");
  };
}

Setter OneOf(std::vector<std::string> words, std::function<void(size_t)> choose) {
  return ChoiceSetter{std::move(words), std::move(choose)};
}

std::vector<std::string> ChoicesOf(const Setter& set) {
  const ChoiceSetter* choice = set.target<ChoiceSetter>();
  return choice == nullptr ? std::vector<std::string>() : choice->words;
}

Parameter Parameter::Required() && {
  required = true;
  return std::move(*this);
}

Parameter Parameter::Optional() && {
  required = false;
  return std::move(*this);
}

Parameter Parameter::Repeated() && {
  repeated = true;
  return std::move(*this);
}

Parameter Parameter::Excludes(std::string option) && {
  excludes.push_back(std::move(option));
  return std::move(*this);
}

Parameter Argument(std::string name, std::string help, Setter set) {
  return {std::move(name), "", std::move(help), std::move(set), /*required=*/true};
}

Parameter Option(std::string name, std::string value_name, std::string help, Setter set) {
  return {std::move(name), std::move(value_name), std::move(help), std::move(set)};
}

Parameter Flag(std::string name, std::string help, bool& target) {
  return Option(std::move(name), "", std::move(help), [&target](std::string_view /*word*/) {
    target = true;
    return absl::OkStatus();
  });
}

Parameter EncodingOption(TextEncoding& target) {
  target.has_option = true;
  return Option("--encoding", "NAME",
                "Of text with no byte-order mark, such as cp1252 (default UTF-8)",
                [&target](std::string_view word) {
                  target.name = word;
                  return TextDecoder::Create(word).status();
                });
}

absl::Status UsageError(std::string_view message) {
  absl::Status status = absl::InvalidArgumentError(message);
  status.SetPayload(kUsagePayload, absl::Cord());
  return status;
}

bool IsUsageError(const absl::Status& status) {
  return status.GetPayload(kUsagePayload).has_value();
}

}  // namespace outfeed::cli
