#include "formats/encoding.h"

#include <cstdint>

namespace outfeed::encoding {
namespace {

constexpr char32_t kReplacement = 0xfffd;

bool IsSurrogate(char32_t code) { return code >= 0xd800 && code <= 0xdfff; }

void AppendUtf8(char32_t code, std::string& out) {
  if (code < 0x80) {
    out.push_back(static_cast<char>(code));
    return;
  }
  const int trailing = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  out.push_back(static_cast<char>((0xff80 >> trailing) | (code >> (6 * trailing))));
  for (int i = trailing - 1; i >= 0; --i) {
    out.push_back(static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3f)));
  }
}

}  // namespace

size_t AppendUtf16AsUtf8(std::string_view bytes, std::endian order, std::string& out) {
  const size_t high = order == std::endian::big ? 0 : 1;
  const auto unit_at = [&](size_t i) -> char32_t {
    return static_cast<uint8_t>(bytes[i + high]) << 8 | static_cast<uint8_t>(bytes[i + 1 - high]);
  };
  size_t i = 0;
  for (; i + 2 <= bytes.size(); i += 2) {
    char32_t code = unit_at(i);
    if (code >> 10 == 0xd800 >> 10) {
      if (i + 4 > bytes.size()) break;
      if (const char32_t low = unit_at(i + 2); low >> 10 == 0xdc00 >> 10) {
        code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
        i += 2;
      }
    }
    AppendUtf8(IsSurrogate(code) ? kReplacement : code, out);
  }
  return i;
}

std::string Windows1252AsUtf8(std::string_view bytes) {
  // Bytes 0x80 to 0x9f. The others are their own code points.
  constexpr std::u32string_view kSpecial =
      U"€\ufffd‚ƒ„…†‡ˆ‰Š‹Œ\ufffdŽ\ufffd\ufffd‘’“”•–—˜™š›œ\ufffdžŸ";
  static_assert(kSpecial.size() == 32);
  std::string out;
  for (const char c : bytes) {
    const auto byte = static_cast<uint8_t>(c);
    AppendUtf8(byte >= 0x80 && byte < 0xa0 ? kSpecial[byte - 0x80] : byte, out);
  }
  return out;
}

}  // namespace outfeed::encoding
