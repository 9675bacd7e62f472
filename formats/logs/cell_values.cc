#include "formats/logs/cell_values.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/time/time.h"
#include "formats/instant.h"
#include "formats/number.h"
#include "formats/text/words.h"

namespace outfeed::logs {
namespace {

struct KnownKey {
  std::string_view key;
  KeyRole::Kind kind;
};

// In order of preference.
constexpr KnownKey kKnownKeys[] = {
    {"step", KeyRole::kStep},
    {"global_step", KeyRole::kStep},
    {"_step", KeyRole::kStep},                 // Weights & Biases.
    {"train/global_step", KeyRole::kStep},     // Its charts of Hugging Face's runs,
    {"trainer/global_step", KeyRole::kStep},   // and of Lightning's.
    {"time/total_timesteps", KeyRole::kStep},  // stable-baselines3.
    {"training_iteration", KeyRole::kStep},    // Ray Tune.
    {"num_updates", KeyRole::kStep},           // fairseq.
    {"train_num_updates", KeyRole::kStep},
    {"valid_num_updates", KeyRole::kStep},
    {"iteration", KeyRole::kStep},  // detectron2.
    {"iter", KeyRole::kStep},
    {"epoch", KeyRole::kEpoch},
    {"wall_time", KeyRole::kTime},
    {"walltime", KeyRole::kTime},
    {"timestamp", KeyRole::kTime},
    {"_timestamp", KeyRole::kTime},
    {"time_ms", KeyRole::kTime},
    {"datetime", KeyRole::kTime},
    {"time", KeyRole::kTime},
    {"date", KeyRole::kTime},
    {"tag", KeyRole::kName},
    {"metric", KeyRole::kName},
    {"key", KeyRole::kName},
    {"series", KeyRole::kName},
    {"variable", KeyRole::kName},
    {"name", KeyRole::kName},
    {"value", KeyRole::kValue},
    {"count", KeyRole::kCount},
    {"rank", KeyRole::kRank},
    {"attempt", KeyRole::kAttempt},
    {"attempt_id", KeyRole::kAttempt},
    {"run", KeyRole::kRun},
};

// They may tell rows of one step apart even where they hold numbers.
constexpr std::string_view kSplitKeys[] = {"mode",  "split",  "phase",    "stage",     "subset",
                                           "fold",  "seed",   "trial",    "trial_id",  "run_id",
                                           "model", "worker", "run_uuid", "local_rank"};

// In order of preference, and then the words that may come before them.
constexpr std::string_view kCounters[] = {
    "step",  "steps",  "timestep", "timesteps", "iteration",  "iterations", "iter",
    "iters", "itr",    "it",       "update",    "updates",    "batch",      "batches",
    "round", "rounds", "episode",  "episodes",  "generation", "epoch",      "epochs"};
constexpr std::string_view kCounterQualifiers[] = {
    "global", "total",  "train",   "training", "trainer", "env",   "environment",
    "num",    "n",      "current", "cur",      "idx",     "index", "id",
    "no",     "number", "count",   "misc",     "time"};

constexpr double kExactIntegers = 0x1p53;

}  // namespace

std::string PlainKey(std::string_view key) {
  std::string plain = absl::AsciiStrToLower(absl::StripAsciiWhitespace(key));
  std::ranges::replace_if(plain, [](char c) { return c == ' ' || c == '-'; }, '_');
  return plain;
}

KeyRole RoleOfKey(std::string_view key, std::string_view step_column) {
  const std::string plain = PlainKey(key);
  if (!step_column.empty() && plain == PlainKey(step_column)) return {KeyRole::kStep};
  const KnownKey* known = std::ranges::find(kKnownKeys, plain, &KnownKey::key);
  if (known == std::end(kKnownKeys))
    return {IsAmong(plain, kSplitKeys) ? KeyRole::kSplit : KeyRole::kNone};
  if (known->kind == KeyRole::kStep && !step_column.empty()) return {};
  return {known->kind, static_cast<int>(known - kKnownKeys)};
}

std::optional<int> PreferenceAsCounter(std::string_view key) {
  const std::string plain = PlainKey(key);
  Words words = WordsOf(key);
  words.erase(
      std::ranges::remove_if(words, [](auto word) { return IsAmong(word, kCounterQualifiers); })
          .begin(),
      words.end());
  // A step's duration is no counter.
  if (words.size() != 1 || plain.ends_with("time")) return std::nullopt;
  const auto* found = std::ranges::find(kCounters, absl::AsciiStrToLower(words[0]));
  return found == std::end(kCounters) ? std::nullopt : std::optional<int>(found - kCounters);
}

bool IsMissing(std::string_view text) {
  constexpr std::string_view kWords[] = {"",     "na",   "n/a", "#n/a", "<na>",
                                         "null", "none", "-",   "--"};
  if (text.size() > 4 || (!text.empty() && absl::ascii_isdigit(text[0]))) return false;
  return std::ranges::any_of(kWords, [&](std::string_view word) {
    return text.size() == word.size() && absl::EqualsIgnoreCase(text, word);
  });
}

std::optional<int64_t> ParseWhole(std::string_view text) {
  int64_t whole = 0;
  const char* const end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, whole);
  if ((stop == end && error == std::errc()) || absl::SimpleAtoi(text, &whole)) return whole;
  const std::optional<double> number = ParseNumber(text);
  if (!number || std::trunc(*number) != *number || !(std::abs(*number) < kExactIntegers)) {
    return std::nullopt;
  }
  return static_cast<int64_t>(*number);
}

std::optional<int64_t> SerialDateAsMs(double days) {
  constexpr double k1970 = 25569, k2000 = 36526, k2100 = 73051;
  if (!(days >= k2000 && days < k2100)) return std::nullopt;
  return SecondsAsMs((days - k1970) * 24 * 60 * 60);
}

std::optional<int64_t> SecondsAsMs(double seconds) {
  if (!(std::abs(seconds * 1000) < kExactIntegers)) return std::nullopt;
  return std::llround(seconds * 1000);
}

std::optional<int64_t> ParseTimeMs(std::string_view text, bool small_seconds) {
  const std::optional<double> number = ParseNumber(text);
  if (!number) {
    const std::optional<absl::Time> time = ParseInstant(text);
    return time ? std::optional(absl::ToUnixMillis(*time)) : std::nullopt;
  }
  for (const double per_second : {1.0, 1e3, 1e6, 1e9}) {
    const double seconds = *number / per_second;
    if (seconds >= 1e9 && seconds < 1e10) return SecondsAsMs(seconds);
  }
  return small_seconds ? SecondsAsMs(*number) : std::nullopt;
}

}  // namespace outfeed::logs
