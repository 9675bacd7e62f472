#include "server/watchdog/rules/diagnosis.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/watchdog/rules/wording.h"

namespace outfeed::watchdog {
namespace {

constexpr int kMaxFrames = 24;
constexpr size_t kMaxDimensions = 8;

// At a boundary between characters.
std::string_view Clipped(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return text;
  while (max_bytes > 0 && (static_cast<uint8_t>(text[max_bytes]) & 0xc0) == 0x80) --max_bytes;
  return text.substr(0, max_bytes);
}

}  // namespace

v1::Cause Diagnosis::ToCause() const {
  v1::Cause cause;
  cause.set_kind(kind);
  cause.set_summary(Clipped(summary, 1024));
  for (const std::string& sentence : evidence) {
    if (!sentence.empty()) cause.add_evidence(Clipped(sentence, 1024));
  }
  cause.set_fix(fix);
  if (source != nullptr && !source->file().empty()) *cause.mutable_source() = Bounded(*source);
  if (stack != nullptr) *cause.mutable_stack() = Bounded(*stack).frames();
  return cause;
}

v1::SourceLine Bounded(const v1::SourceLine& line) {
  v1::SourceLine bounded;
  bounded.set_file(Clipped(line.file(), 300));
  bounded.set_line(line.line());
  bounded.set_function(Clipped(line.function(), 100));
  bounded.set_text(Clipped(line.text(), 200));
  return bounded;
}

v1::Stack Bounded(const v1::Stack& stack) {
  v1::Stack bounded;
  for (int i = 0; i < std::min(stack.frames_size(), kMaxFrames); ++i) {
    *bounded.add_frames() = Bounded(stack.frames(i));
  }
  if (stack.has_blamed()) *bounded.mutable_blamed() = Bounded(stack.blamed());
  if (stack.has_own()) *bounded.mutable_own() = Bounded(stack.own());
  return bounded;
}

const v1::SourceLine& OwnLine(const v1::Stack& stack) {
  return stack.has_own() ? stack.own() : stack.blamed();
}

std::string FileAndLine(const v1::SourceLine& line) {
  const std::string_view file = line.file();
  return absl::StrCat(Shown(file.substr(file.rfind('/') + 1)), ":", line.line());
}

std::string Listed(const v1::Some& some, std::string_view noun) {
  if (some.count() <= 1) return Shown(some.name());
  return absl::StrCat(Shown(some.name()), " and ",
                      Counted(some.count() - 1, absl::StrCat("other ", noun)));
}

std::string Percent(double share) {
  return absl::StrCat(Brief(share >= 0.1 ? std::round(100 * share) : 100 * share), "%");
}

std::string ShapeText(std::span<const int64_t> shape) {
  return absl::StrCat("[", absl::StrJoin(shape.first(std::min(shape.size(), kMaxDimensions)), ", "),
                      shape.size() > kMaxDimensions ? ", ...]" : "]");
}

std::string_view TypeName(v1::DType dtype) {
  const bool is_known = dtype != v1::D_TYPE_UNSPECIFIED && v1::DType_IsValid(dtype);
  return is_known ? DTypeName(static_cast<DType>(dtype)) : "its type";
}

}  // namespace outfeed::watchdog
