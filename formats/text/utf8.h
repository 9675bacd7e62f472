// UTF-8 that may be broken, as it can be where a model spells byte by byte.

#ifndef OUTFEED_FORMATS_TEXT_UTF8_H_
#define OUTFEED_FORMATS_TEXT_UTF8_H_

#include <cstddef>
#include <string>
#include <string_view>

namespace outfeed::ctc {

// The first character of `text`, which may not be empty; or its first byte, if that begins none.
std::string_view FirstCharacter(std::string_view text);

// Puts U+FFFD for each byte that is not part of a character.
std::string ReplaceInvalidUtf8(std::string_view text);

// Leaves out a last character whose other bytes are still to come.
std::string_view DropUnfinishedCharacter(std::string_view text);

}  // namespace outfeed::ctc

#endif  // OUTFEED_FORMATS_TEXT_UTF8_H_
