#include "formats/encoding.h"

#include <iconv.h>

#include <cerrno>
#include <cstdint>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "formats/text/quote.h"

namespace outfeed {
namespace {

using Names = std::pair<std::string_view, std::string_view>;

constexpr Names kByteOrderMarks[] = {
    {"\xef\xbb\xbf", "UTF-8"}, {"\xff\xfe", "UTF-16"}, {"\xfe\xff", "UTF-16"}};

// Python's names that iconv lacks or reads otherwise: its own Shift_JIS has no backslash.
constexpr Names kPythonNames[] = {
    {"utf8", "UTF-8"},       {"utf8sig", "UTF-8"}, {"utf16", "UTF-16LE"}, {"utf16le", "UTF-16LE"},
    {"utf16be", "UTF-16BE"}, {"latin1", "LATIN1"}, {"shiftjis", "CP932"}, {"sjis", "CP932"}};

std::string IconvName(std::string_view name, std::string_view start) {
  for (const auto& [mark, marked] : kByteOrderMarks) {
    if (start.starts_with(mark)) return std::string(marked);
  }
  const std::string letters = absl::StrReplaceAll(name, {{"-", ""}, {"_", ""}});
  for (const auto& [python, known] : kPythonNames) {
    if (absl::EqualsIgnoreCase(letters, python)) return std::string(known);
  }
  return name.empty() ? "UTF-8" : absl::AsciiStrToUpper(absl::StrReplaceAll(name, {{"_", "-"}}));
}

}  // namespace

void TextDecoder::Closer::operator()(void* converter) const { iconv_close(converter); }

absl::StatusOr<TextDecoder> TextDecoder::Create(std::string_view name, std::string_view start) {
  TextDecoder decoder;
  decoder.name_ = IconvName(name, start);
  if (decoder.name_ == "UTF-8") return decoder;
  iconv_t converter = iconv_open("UTF-8", decoder.name_.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return absl::InvalidArgumentError(absl::StrCat(
        Quoted(name), " is not an encoding such as cp1252, latin-1, shift_jis, gbk or utf-16"));
  }
  decoder.converter_.reset(converter);
  return decoder;
}

bool TextDecoder::Decode(std::string_view& bytes, std::string& text) {
  if (converter_ == nullptr) {
    text += std::exchange(bytes, {});
    return true;
  }
  // No byte takes more than four in UTF-8, and iconv may have held one character back.
  size_t left = bytes.size(), room = 4 * (left + 1);
  text.resize(text.size() + room);
  char* from = const_cast<char*>(bytes.data());
  char* to = text.data() + text.size() - room;
  const bool valid =
      iconv(converter_.get(), &from, &left, &to, &room) != SIZE_MAX || errno == EINVAL;
  text.resize(text.size() - room);
  bytes = {from, left};
  return valid;
}

}  // namespace outfeed
