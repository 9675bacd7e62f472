// The words in a name, such as "val", "total" and "Loss" in "val/totalLoss".

#ifndef OUTFEED_FORMATS_TEXT_WORDS_H_
#define OUTFEED_FORMATS_TEXT_WORDS_H_

#include <span>
#include <string_view>

#include "absl/container/inlined_vector.h"

namespace outfeed {

// Words are split at anything but a letter and at a change to upper case.
using Words = absl::InlinedVector<std::string_view, 8>;
Words WordsOf(std::string_view name);

// These two ignore letter case.
bool IsAmong(std::string_view word, std::span<const std::string_view> choices);
bool HasWord(std::string_view name, std::string_view word);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_TEXT_WORDS_H_
