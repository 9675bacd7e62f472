#include "decoder/text/edit_distance.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "decoder/text/words.h"
#include "formats/text/utf8.h"

namespace outfeed::ctc {
namespace {

using Symbols = std::span<const int32_t>;

// Entry j is the distance from `a` to the first j of `b`.
template <typename Range>
std::vector<int32_t> DistancesToPrefixes(const Range& a, const Range& b) {
  std::vector<int32_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const int32_t symbol : a) {
    int32_t diagonal = row[0]++;
    int32_t left = row[0];
    for (size_t j = 1; j < row.size(); ++j) {
      const int32_t above = row[j];
      left = std::min(left + 1, std::min(above + 1, diagonal + (symbol == b[j - 1] ? 0 : 1)));
      row[j] = left;
      diagonal = above;
    }
  }
  return row;
}

// Both return how many they removed from each.
size_t RemoveSharedStart(Symbols& a, Symbols& b) {
  const size_t count = std::ranges::mismatch(a, b).in1 - a.begin();
  a = a.subspan(count);
  b = b.subspan(count);
  return count;
}

size_t RemoveSharedEnd(Symbols& a, Symbols& b) {
  const size_t count = std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin();
  a = a.first(a.size() - count);
  b = b.first(b.size() - count);
  return count;
}

// Hirschberg's method: finds where a shortest way crosses the middle of `a`, and recurses.
void AppendSteps(Symbols a, Symbols b, std::vector<EditKind>& steps) {
  steps.insert(steps.end(), RemoveSharedStart(a, b), EditKind::kMatch);
  const size_t shared_end = RemoveSharedEnd(a, b);
  if (a.empty() || b.empty()) {
    steps.insert(steps.end(), a.size(), EditKind::kDeletion);
    steps.insert(steps.end(), b.size(), EditKind::kInsertion);
  } else if (a.size() == 1) {
    const size_t match = std::ranges::find(b, a[0]) - b.begin();
    const size_t first = steps.size();
    steps.insert(steps.end(), b.size(), EditKind::kInsertion);
    if (match < b.size()) {
      steps[first + match] = EditKind::kMatch;
    } else {
      steps[first] = EditKind::kSubstitution;
    }
  } else {
    const Symbols head = a.first(a.size() / 2);
    const Symbols tail = a.subspan(head.size());
    std::vector<int32_t> costs = DistancesToPrefixes(head, b);
    const std::vector<int32_t> rest =
        DistancesToPrefixes(std::views::reverse(tail), std::views::reverse(b));
    for (size_t j = 0; j <= b.size(); ++j) costs[j] += rest[b.size() - j];
    const size_t split = std::ranges::min_element(costs) - costs.begin();
    AppendSteps(head, b.first(split), steps);
    AppendSteps(tail, b.subspan(split), steps);
  }
  steps.insert(steps.end(), shared_end, EditKind::kMatch);
}

// Splits texts into units, and numbers them so that equal units have equal symbols.
class UnitSplitter {
 public:
  struct Split {
    std::vector<std::string_view> units;
    std::vector<int32_t> symbols;
  };

  explicit UnitSplitter(TextUnit unit) : unit_(unit) {}

  Split operator()(std::string_view text) {
    Split split;
    if (unit_ == TextUnit::kWords) {
      SplitWords(text, split.units);
    } else {
      for (text = absl::StripAsciiWhitespace(text); !text.empty();) {
        text.remove_prefix(split.units.emplace_back(FirstCharacter(text)).size());
      }
    }
    split.symbols.reserve(split.units.size());
    for (const std::string_view unit : split.units) {
      split.symbols.push_back(symbols_.try_emplace(unit, symbols_.size()).first->second);
    }
    return split;
  }

 private:
  TextUnit unit_;
  absl::flat_hash_map<std::string_view, int32_t> symbols_;
};

}  // namespace

int64_t EditDistance(Symbols a, Symbols b) {
  RemoveSharedStart(a, b);
  RemoveSharedEnd(a, b);
  return DistancesToPrefixes(a, b).back();
}

ErrorCount CountErrors(std::string_view reference, std::string_view hypothesis, TextUnit unit) {
  UnitSplitter split(unit);
  const std::vector<int32_t> truth = split(reference).symbols;
  return {EditDistance(truth, split(hypothesis).symbols), std::ssize(truth)};
}

std::vector<Edit> AlignTexts(std::string_view reference, std::string_view hypothesis,
                             TextUnit unit) {
  UnitSplitter split(unit);
  const UnitSplitter::Split truth = split(reference);
  const UnitSplitter::Split guess = split(hypothesis);
  std::vector<EditKind> steps;
  AppendSteps(truth.symbols, guess.symbols, steps);

  const auto append = [unit](std::string& run, std::string_view piece) {
    if (unit == TextUnit::kWords && !run.empty()) run += ' ';
    run += piece;
  };
  std::vector<Edit> edits;
  auto next_truth = truth.units.begin();
  auto next_guess = guess.units.begin();
  for (const EditKind kind : steps) {
    if (edits.empty() || edits.back().kind != kind) edits.push_back({.kind = kind});
    if (kind != EditKind::kInsertion) append(edits.back().reference, *next_truth++);
    if (kind != EditKind::kDeletion) append(edits.back().hypothesis, *next_guess++);
  }
  return edits;
}

}  // namespace outfeed::ctc
