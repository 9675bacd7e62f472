#ifndef OUTFEED_DECODER_TREE_ARENA_H_
#define OUTFEED_DECODER_TREE_ARENA_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace outfeed::ctc {

// No node, no slot or no label.
inline constexpr int32_t kNone = -1;

// The nodes of a tree that grows at its leaves, in one array. `Node` has an int32_t `parent`: the
// index of an earlier node, or kNone. Nodes are never freed singly; a sweep drops all that have
// died, at a cost that is constant for each node added.
template <typename Node>
class TreeArena {
 public:
  int32_t Add(const Node& node) {
    nodes_.push_back(node);
    return size() - 1;
  }

  Node& operator[](int32_t index) { return nodes_[index]; }
  const Node& operator[](int32_t index) const { return nodes_[index]; }
  int32_t size() const { return static_cast<int32_t>(nodes_.size()); }

  bool NeedsSweep() const { return nodes_.size() >= sweep_size_; }

  // Keeps only the nodes that `holders` point at and their ancestors, in their order, and updates
  // the holders, each of which must be listed once. A holder may be kNone.
  void Sweep(std::span<int32_t* const> holders) {
    constexpr int32_t kLive = 0;
    moves_.assign(nodes_.size(), kNone);
    for (const int32_t* holder : holders) {
      for (int32_t i = *holder; i != kNone && moves_[i] != kLive; i = nodes_[i].parent) {
        moves_[i] = kLive;
      }
    }
    int32_t kept = 0;
    for (int32_t i = 0; i < size(); ++i) {
      if (moves_[i] == kNone) continue;
      moves_[i] = kept;
      Node& node = nodes_[kept++] = nodes_[i];
      if (node.parent != kNone) node.parent = moves_[node.parent];
    }
    for (int32_t* holder : holders) {
      if (*holder != kNone) *holder = moves_[*holder];
    }
    nodes_.resize(kept);
    sweep_size_ = 2 * nodes_.size() + kSlack;
  }

 private:
  // Small enough for the arena to stay in the CPU's cache.
  static constexpr size_t kSlack = 2048;

  std::vector<Node> nodes_;
  std::vector<int32_t> moves_;
  size_t sweep_size_ = kSlack;
};

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_TREE_ARENA_H_
