#include "decoder/language/byte_trie.h"

#include <algorithm>
#include <queue>

namespace outfeed::ctc {

ByteTrie::ByteTrie(std::span<const std::string> strings) : bytes_(1, '\0') {
  std::vector<std::string_view> rests(strings.begin(), strings.end());
  std::ranges::sort(rests);
  // For each node still without children, what is left of the strings that pass through it.
  std::queue<std::span<std::string_view>> waiting;
  for (waiting.emplace(rests); !waiting.empty(); waiting.pop()) {
    first_children_.push_back(size());
    const std::span<std::string_view> group = waiting.front();
    auto rest = std::ranges::find_if_not(group, &std::string_view::empty);
    while (rest != group.end()) {
      const auto first = rest;
      const char byte = rest->front();
      for (; rest != group.end() && rest->front() == byte; ++rest) rest->remove_prefix(1);
      bytes_.push_back(byte);
      waiting.emplace(first, rest);
    }
  }
  first_children_.push_back(size());
}

}  // namespace outfeed::ctc
