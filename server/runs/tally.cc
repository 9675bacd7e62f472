#include "server/runs/tally.h"

#include <algorithm>
#include <ranges>
#include <string_view>

namespace outfeed {
namespace {

using google::protobuf::Message;

auto CountNames() {
  return std::views::iota(0, v1::Tally::descriptor()->field_count()) |
         std::views::transform([](int i) { return v1::Tally::descriptor()->field(i)->name(); });
}

uint64_t CountIn(const Message& message, std::string_view name) {
  return message.GetReflection()->GetUInt64(message,
                                            message.GetDescriptor()->FindFieldByName(name));
}

void SetCount(std::string_view name, uint64_t count, Message& message) {
  message.GetReflection()->SetUInt64(&message, message.GetDescriptor()->FindFieldByName(name),
                                     count);
}

}  // namespace

void AddCount(int field, uint64_t count, v1::Tally& tally) {
  if (count == 0) return;
  const std::string_view name = v1::Tally::descriptor()->FindFieldByNumber(field)->name();
  SetCount(name, CountIn(tally, name) + count, tally);
}

void AddCounts(const Message& from, Message& to) {
  for (const auto name : CountNames()) SetCount(name, CountIn(to, name) + CountIn(from, name), to);
}

v1::Tally Minus(const v1::Tally& whole, const v1::Tally& part) {
  v1::Tally rest;
  for (const auto name : CountNames()) {
    const uint64_t all = CountIn(whole, name);
    SetCount(name, all - std::min(all, CountIn(part, name)), rest);
  }
  return rest;
}

}  // namespace outfeed
