#include "formats/text/pattern.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "re2/re2.h"

namespace outfeed {

Pattern::Pattern(std::string_view pattern) : text_(pattern) {
  RE2::Options options(RE2::Quiet);
  options.set_dot_nl(true);
  expression_ = std::make_shared<RE2>(
      absl::StrReplaceAll(RE2::QuoteMeta(pattern), {{"\\*", ".*"}, {"\\?", "."}}), options);
}

bool Pattern::Matches(std::string_view name) const { return RE2::FullMatch(name, *expression_); }

bool MatchesAny(std::span<const Pattern> patterns, std::string_view name) {
  return std::ranges::any_of(patterns, [&](const Pattern& each) { return each.Matches(name); });
}

}  // namespace outfeed
