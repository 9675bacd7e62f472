#include "decoder/prefix_trie.h"

#include <algorithm>

namespace outfeed::ctc {

std::vector<int32_t> PrefixTrie::Labels(int32_t node) const {
  std::vector<int32_t> labels;
  for (; node != kRoot; node = parent(node)) labels.push_back(nodes_[node].label);
  std::ranges::reverse(labels);
  return labels;
}

int32_t PrefixTrie::CommonAncestor(int32_t a, int32_t b) const {
  while (a != b) {
    int32_t& later = a > b ? a : b;
    later = parent(later);
  }
  return a;
}

void PrefixTrie::Sweep(std::span<int32_t* const> holders) {
  nodes_.Sweep(holders);
  for (int32_t node = kRoot; node < size(); ++node) {
    nodes_[node].first_child = kNone;
    nodes_[node].child_labels = 0;
    if (node != kRoot) Link(node);
  }
}

}  // namespace outfeed::ctc
