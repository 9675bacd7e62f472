// Conversions to UTF-8.

#ifndef OUTFEED_FORMATS_ENCODING_H_
#define OUTFEED_FORMATS_ENCODING_H_

#include <bit>
#include <cstddef>
#include <string>
#include <string_view>

namespace outfeed::encoding {

// Appends the whole characters of `bytes` to `out`, and returns how many bytes they took. An
// unpaired surrogate becomes U+FFFD.
size_t AppendUtf16AsUtf8(std::string_view bytes, std::endian order, std::string& out);

std::string Windows1252AsUtf8(std::string_view bytes);

}  // namespace outfeed::encoding

#endif  // OUTFEED_FORMATS_ENCODING_H_
