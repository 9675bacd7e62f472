#ifndef OUTFEED_FORMATS_TEXT_PATTERN_H_
#define OUTFEED_FORMATS_TEXT_PATTERN_H_

#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace re2 {
class RE2;
}  // namespace re2

namespace outfeed {

// A pattern of names, in which * stands for any text and ? for one character. Making one compiles
// it, so make it once and match many names. Copies share that work, and any thread may match.
class Pattern {
 public:
  explicit Pattern(std::string_view pattern);

  const std::string& text() const { return text_; }
  bool Matches(std::string_view name) const;

 private:
  std::string text_;
  std::shared_ptr<const re2::RE2> expression_;
};

bool MatchesAny(std::span<const Pattern> patterns, std::string_view name);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_TEXT_PATTERN_H_
