#ifndef OUTFEED_DECODER_LANGUAGE_BYTE_TRIE_H_
#define OUTFEED_DECODER_LANGUAGE_BYTE_TRIE_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "decoder/tree_arena.h"

namespace outfeed::ctc {

// The prefixes of a set of strings. Nodes are numbered in order of depth, so that a node's children
// lie side by side and callers can keep arrays of their own beside it. Immutable.
class ByteTrie {
 public:
  static constexpr int32_t kRoot = 0;

  explicit ByteTrie(std::span<const std::string> strings = {});

  int32_t size() const { return static_cast<int32_t>(bytes_.size()); }

  // kNone if there is no such child, or if `node` is kNone.
  int32_t Child(int32_t node, char byte) const {
    if (node == kNone) return kNone;
    for (int32_t child = first_children_[node]; child < first_children_[node + 1]; ++child) {
      if (bytes_[child] == byte) return child;
    }
    return kNone;
  }

  // Calls `visit(parent, byte, child)` for every edge, in the order of the children's numbers.
  template <typename Visit>
  void ForEachEdge(Visit visit) const {
    for (int32_t node = kRoot; node < size(); ++node) {
      for (int32_t child = first_children_[node]; child < first_children_[node + 1]; ++child) {
        visit(node, bytes_[child], child);
      }
    }
  }

 private:
  // The last byte of each node.
  std::string bytes_;
  // One for each node and one more: each node's children end where the next one's begin.
  std::vector<int32_t> first_children_;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_LANGUAGE_BYTE_TRIE_H_
