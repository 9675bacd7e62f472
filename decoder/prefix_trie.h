#ifndef OUTFEED_DECODER_PREFIX_TRIE_H_
#define OUTFEED_DECODER_PREFIX_TRIE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "decoder/tree_arena.h"

namespace outfeed::ctc {

// Gives each label sequence one number, a node, so that two ways to the same prefix meet. A node's
// number is above its parent's.
class PrefixTrie {
 public:
  // The empty prefix.
  static constexpr int32_t kRoot = 0;

  PrefixTrie() { nodes_.Add({}); }

  int32_t parent(int32_t node) const { return nodes_[node].parent; }
  int32_t size() const { return nodes_.size(); }

  // The prefix's place in the beam, or kNone.
  int32_t slot(int32_t node) const { return nodes_[node].slot; }
  void set_slot(int32_t node, int32_t slot) { nodes_[node].slot = slot; }

  // kNone if there is none.
  int32_t FindChild(int32_t node, int32_t label) const {
    if ((nodes_[node].child_labels & LabelBit(label)) == 0) return kNone;
    int32_t child = nodes_[node].first_child;
    while (child != kNone && nodes_[child].label != label) child = nodes_[child].next_sibling;
    return child;
  }

  int32_t FindOrAddChild(int32_t node, int32_t label) {
    int32_t child = FindChild(node, label);
    if (child == kNone) {
      child = nodes_.Add({.parent = node, .label = label});
      Link(child);
    }
    return child;
  }

  std::vector<int32_t> Labels(int32_t node) const;

  // The longest prefix of both.
  int32_t CommonAncestor(int32_t a, int32_t b) const;

  // As TreeArena's. `holders` may not be empty.
  bool NeedsSweep() const { return nodes_.NeedsSweep(); }
  void Sweep(std::span<int32_t* const> holders);

 private:
  struct Node {
    int32_t parent = kNone;
    int32_t label = kNone;
    int32_t slot = kNone;
    int32_t first_child = kNone;
    int32_t next_sibling = kNone;
    // A filter that answers most searches for a child without a walk along the siblings.
    uint64_t child_labels = 0;
  };

  static uint64_t LabelBit(int32_t label) { return uint64_t{1} << (label & 63); }

  void Link(int32_t child) {
    Node& above = nodes_[nodes_[child].parent];
    nodes_[child].next_sibling = above.first_child;
    above.first_child = child;
    above.child_labels |= LabelBit(nodes_[child].label);
  }

  TreeArena<Node> nodes_;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_PREFIX_TRIE_H_
