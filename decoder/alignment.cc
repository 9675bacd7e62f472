#include "decoder/alignment.h"

#include <algorithm>
#include <functional>

#include "absl/strings/str_format.h"
#include "decoder/log_add.h"
#include "status/macros.h"

namespace outfeed::ctc {
namespace {

// The log-probabilities of having given the first n labels, and of being in the last of them or in
// a blank after it.
struct Cell {
  double label = kImpossible;
  double blank = kImpossible;
};

// One cell for each n, moved on a frame at a time.
class Lattice {
 public:
  Lattice(std::span<const int32_t> labels, int64_t frames)
      : labels_(labels), frames_(frames), cells_(labels.size() + 1) {
    cells_[0].blank = 0;
  }

  // Calls `step(n, cell, before)` for each n above 0 that a whole alignment can have in this frame.
  // It is to return the ways into cell n, from its old value and from the part of cell n - 1 that
  // label n may follow.
  template <typename Step>
  void Advance(const Frame& frame, int32_t blank, Step step) {
    const double blank_log_prob = frame.LogProb(blank);
    const int64_t count = std::ssize(labels_);
    ++frame_;
    const int64_t lowest = std::max<int64_t>(1, count - (frames_ - frame_));
    for (int64_t n = std::min(frame_, count); n >= lowest; --n) {
      Cell before = cells_[n - 1];
      if (n > 1 && labels_[n - 1] == labels_[n - 2]) before.label = kImpossible;
      const Cell ways = step(n, cells_[n], before);
      cells_[n] = {ways.label + frame.LogProb(labels_[n - 1]), ways.blank + blank_log_prob};
    }
    cells_[0].blank += blank_log_prob;
  }

  void AdvanceSums(const Frame& frame, int32_t blank) {
    Advance(frame, blank, [this](int64_t, const Cell& cell, const Cell& before) {
      return Cell{add_(cell.label, add_(before.label, before.blank)), add_(cell.label, cell.blank)};
    });
  }

  const Cell& last() const { return cells_.back(); }
  double Sum() const { return add_(last().label, last().blank); }

 private:
  const LogAdder& add_ = LogAdder::Get();
  std::span<const int32_t> labels_;
  int64_t frames_;
  int64_t frame_ = 0;
  std::vector<Cell> cells_;
};

// How the best alignments came into a cell.
enum Origin : uint8_t {
  kBlankFromLabel = 1,
  kLabelIsNew = 2,
  kNewFromLabel = 4,
};

int64_t CountFramesNeeded(std::span<const int32_t> labels) {
  int64_t frames = std::ssize(labels);
  for (size_t i = 1; i < labels.size(); ++i) frames += labels[i] == labels[i - 1] ? 1 : 0;
  return frames;
}

// For each frame, the index of the label that the best alignment is in, or -1 for a blank.
std::vector<int32_t> TraceBack(std::span<const uint8_t> origins, int64_t frames, int64_t count,
                               bool in_label) {
  std::vector<int32_t> places(frames, -1);
  int64_t n = count;
  for (int64_t frame = frames - 1; frame >= 0 && n > 0; --frame) {
    const uint8_t origin = origins[frame * count + n - 1];
    if (!in_label) {
      in_label = (origin & kBlankFromLabel) != 0;
      continue;
    }
    places[frame] = static_cast<int32_t>(n - 1);
    if ((origin & kLabelIsNew) != 0) {
      in_label = (origin & kNewFromLabel) != 0;
      --n;
    }
  }
  return places;
}

}  // namespace

absl::StatusOr<double> ScoreLabels(const Emissions& emissions, std::span<const int32_t> labels,
                                   int32_t blank, const CancelCheck& cancelled) {
  Lattice lattice(labels, emissions.frames());
  OUTFEED_RETURN_IF_ERROR(ForEachFrame(
      emissions, cancelled, [&](const Frame& frame) { lattice.AdvanceSums(frame, blank); }));
  return lattice.Sum();
}

absl::Status Rescore(const Emissions& emissions, int32_t blank, std::vector<Path>& paths,
                     const CancelCheck& cancelled) {
  std::vector<Lattice> lattices;
  lattices.reserve(paths.size());
  for (const Path& path : paths) lattices.emplace_back(path.labels, emissions.frames());
  OUTFEED_RETURN_IF_ERROR(ForEachFrame(emissions, cancelled, [&](const Frame& frame) {
    for (Lattice& lattice : lattices) lattice.AdvanceSums(frame, blank);
  }));
  for (size_t i = 0; i < paths.size(); ++i) {
    Path& path = paths[i];
    const double text_score = path.score == path.log_prob ? 0 : path.score - path.log_prob;
    path.log_prob = lattices[i].Sum();
    path.score = path.log_prob + text_score;
  }
  std::ranges::stable_sort(paths, std::greater(), &Path::score);
  return absl::OkStatus();
}

absl::StatusOr<Path> AlignLabels(const Emissions& emissions, std::span<const int32_t> labels,
                                 int32_t blank, const CancelCheck& cancelled) {
  const int64_t count = std::ssize(labels);
  if (const int64_t needed = CountFramesNeeded(labels); needed > emissions.frames()) {
    return absl::InvalidArgumentError(
        absl::StrFormat("these %d labels need at least %d frames (a repeat needs a blank between), "
                        "but the emissions have %d",
                        count, needed, emissions.frames()));
  }
  Lattice lattice(labels, emissions.frames());
  std::vector<uint8_t> origins(emissions.frames() * count);
  int64_t index = 0;
  OUTFEED_RETURN_IF_ERROR(ForEachFrame(emissions, cancelled, [&](const Frame& frame) {
    lattice.Advance(frame, blank, [&](int64_t n, const Cell& cell, const Cell& before) {
      const double entering = std::max(before.label, before.blank);
      origins[index * count + n - 1] = (cell.label > cell.blank ? kBlankFromLabel : 0) |
                                       (entering > cell.label ? kLabelIsNew : 0) |
                                       (before.label > before.blank ? kNewFromLabel : 0);
      return Cell{std::max(cell.label, entering), std::max(cell.label, cell.blank)};
    });
    ++index;
  }));

  const Cell& last = lattice.last();
  const double log_prob = std::max(last.label, last.blank);
  if (log_prob == kImpossible) {
    return absl::InvalidArgumentError(
        "every alignment of these labels has a probability of zero; check the labels and the "
        "blank");
  }
  const std::vector<int32_t> places =
      TraceBack(origins, emissions.frames(), count, last.label > last.blank);
  Path path = {.labels = {labels.begin(), labels.end()}, .log_prob = log_prob, .score = log_prob};
  int32_t now = 0;
  OUTFEED_RETURN_IF_ERROR(ForEachFrame(emissions, cancelled, [&](const Frame& frame) {
    if (const int32_t place = places[now]; place == std::ssize(path.spans)) {
      path.spans.push_back(TokenSpan::At(now, frame.LogProb(labels[place])));
    } else if (place >= 0) {
      path.spans.back().Grow(frame.LogProb(labels[place]));
    }
    ++now;
  }));
  return path;
}

}  // namespace outfeed::ctc
