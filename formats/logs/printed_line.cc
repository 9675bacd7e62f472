#include "formats/logs/printed_line.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "formats/logs/cell_values.h"
#include "formats/number.h"
#include "formats/text/words.h"
#include "re2/re2.h"

namespace outfeed::logs {
namespace {

constexpr size_t kMaxPrintedBytes = 1 << 16;
// Longer text before a number is a sentence.
constexpr size_t kMaxPrintedNameBytes = 200;
constexpr std::string_view kPunctuation = "|;,:=()[]{}'\"";
constexpr std::string_view kUnits =
    R"(%|[kKMBGT]i?B?|[munµ]?s|secs?|seconds|min|h|days?|[a-zA-Z]+/(?:s|sec|it|iter|step|batch|epoch))";

// A number after one of these is part of a sentence.
constexpr std::string_view kProseWords[] = {"after", "and",  "at",    "by",   "for",  "from",
                                            "in",    "of",   "on",    "or",   "than", "the",
                                            "to",    "with", "found", "took", "line", "@"};
constexpr std::string_view kWrappers[] = {"tensor",     "array",      "np.float16",
                                          "np.float32", "np.float64", "np.int64"};
constexpr std::string_view kEvaluationWords[] = {
    "val",        "valid",      "validation", "validating", "eval",
    "evaluation", "evaluating", "test",       "testing",    "dev"};
constexpr std::string_view kTrainingWords[] = {"train", "training"};

// A number with the words before it. All of it lies in the line.
struct Phrase {
  std::string_view name;
  std::string_view number;
  // The 50 of "10/50".
  std::string_view total;
  std::string_view unit;
  bool is_assigned = false;
  bool is_bracketed = false;
};

// The better names of the step come first.
enum class Counter { kGiven, kGlobalStep, kStep, kBatch, kEpisode, kProgress, kEpoch, kNone };

bool IsPunctuation(char c) { return absl::StrContains(kPunctuation, c); }

bool BeginsWithDigit(std::string_view text) {
  const size_t first = text.find_first_not_of("+-.");
  return first <= 2 && absl::ascii_isdigit(text[first]);
}

// Words, numbers and single marks. 0:12:34 and 1,024 are one each.
std::vector<std::string_view> TokensOf(std::string_view line) {
  std::vector<std::string_view> tokens;
  for (line = absl::StripLeadingAsciiWhitespace(line); !line.empty();
       line = absl::StripLeadingAsciiWhitespace(line)) {
    const bool numeric = BeginsWithDigit(line.substr(0, 3));
    const auto goes_on = [&](size_t i) {
      if (!IsPunctuation(line[i])) return !absl::ascii_isspace(line[i]);
      return numeric && (line[i] == ',' || line[i] == ':') && i + 1 < line.size() &&
             absl::ascii_isdigit(line[i + 1]);
    };
    size_t end = 1;
    while (!IsPunctuation(line[0]) && end < line.size() && goes_on(end)) ++end;
    tokens.push_back(line.substr(0, end));
    line.remove_prefix(end);
  }
  return tokens;
}

std::optional<Phrase> NumberIn(std::string_view token) {
  static const RE2 kFinite(
      absl::StrCat(R"(([-+]?(?:\d[\d,]*(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)(?:/(\d[\d,]*))?()",
                   kUnits, R"()?\.*)"));
  static const RE2 kNotFinite(R"((?i)([-+]?(?:nan|inf(?:inity)?))()(ms|s|%)?\.*)");
  Phrase phrase;
  if (!RE2::FullMatch(token, BeginsWithDigit(token) ? kFinite : kNotFinite, &phrase.number,
                      &phrase.total, &phrase.unit)) {
    return std::nullopt;
  }
  return LooksLikeNumber(phrase.number) ? std::optional(phrase) : std::nullopt;
}

bool EndsInProse(std::string_view name) {
  const size_t gap = name.find_last_of(" .");
  return IsAmong(gap == std::string_view::npos ? name : name.substr(gap + 1), kProseWords);
}

// As loggers name one before its line.
bool IsSourceFile(std::string_view name) {
  static const RE2 kEnding(R"(\.(?:py|cc|cpp|cu|hpp|lua)$)");
  return RE2::PartialMatch(name, kEnding);
}

Counter CounterOf(const Phrase& phrase, std::string_view step_name) {
  static const RE2 kOther(R"((?i)(?:^| )(?:per|best|last|max|every|warmup) )");
  static const RE2 kGlobalStep(R"((?i)(?:global[ _]?steps?|num[ _]updates|total[ _]timesteps)$)");
  static const RE2 kStep(
      R"((?i)(?:(?:^| |train[_/]|val_|eval_)(?:step|iteration|iter|itr|update)(?:\(\w+\))?|^(?:steps|iters|it|s))$)");
  static const RE2 kBatch(R"((?i)(?:^| )batch$)");
  static const RE2 kEpisode(R"((?i)(?:^| )episode$)");
  static const RE2 kEpoch(R"((?i)(?:^| )(?:epoch|ep)(?:\(\w+\))?$)");
  if (!phrase.unit.empty() || !absl::ascii_isdigit(phrase.number[0])) return Counter::kNone;
  if (!step_name.empty() && ("_" + PlainKey(phrase.name)).ends_with("_" + PlainKey(step_name))) {
    return Counter::kGiven;
  }
  if (RE2::PartialMatch(phrase.name, kOther)) return Counter::kNone;
  if (RE2::PartialMatch(phrase.name, kEpoch)) return Counter::kEpoch;
  if (!step_name.empty() || phrase.number.find_first_of(".eE") != std::string_view::npos) {
    return Counter::kNone;
  }
  if (RE2::PartialMatch(phrase.name, kGlobalStep)) return Counter::kGlobalStep;
  if (RE2::PartialMatch(phrase.name, kStep)) return Counter::kStep;
  if (RE2::PartialMatch(phrase.name, kBatch)) return Counter::kBatch;
  if (RE2::PartialMatch(phrase.name, kEpisode)) return Counter::kEpisode;
  return phrase.is_bracketed && !phrase.total.empty() ? Counter::kProgress : Counter::kNone;
}

// Pairs each number of a line with its name.
class PhraseReader {
 public:
  PhraseReader(std::string_view line, std::string_view step_name)
      : tokens_(TokensOf(line)), step_name_(step_name) {}

  std::vector<Phrase> Read(std::string& unread) && {
    for (; at_ < tokens_.size(); ++at_) {
      const std::string_view token = tokens_[at_];
      if (const std::optional<Phrase> number = NumberIn(token)) {
        TakeNumber(*number);
      } else if (token == ":" || token == "=") {
        assignment_ = token;
      } else if (IsPunctuation(token[0]) || token == "-" || token == "*") {
        TakeMark(token);
      } else if (IsAmong(token, kWrappers) && Next(1) == "(") {
        continue;
      } else if (IsValueOfText(token)) {
        if (unread.empty() && !name_.empty()) unread = absl::StrCat(name_, " ", token);
        EndName();
      } else {
        if (!assignment_.empty()) EndName();
        ExtendName(token);
      }
    }
    return std::move(phrases_);
  }

 private:
  std::string_view Next(size_t ahead) const {
    return at_ + ahead < tokens_.size() ? tokens_[at_ + ahead] : "";
  }
  bool NameGoesOn() const { return Next(1) == ":" || Next(1) == "="; }

  bool IsValueOfText(std::string_view word) const {
    if (assignment_ == "=") return true;
    if (NameGoesOn())
      return BeginsWithDigit(word) && std::ranges::none_of(word, absl::ascii_isalpha);
    return BeginsWithDigit(word) || (!name_.empty() && !assignment_.empty() && !NumberIn(Next(1)) &&
                                     std::ranges::any_of(word, absl::ascii_isdigit));
  }

  void EndName() { name_ = assignment_ = {}; }

  // A wide gap begins another name.
  void ExtendName(std::string_view token) {
    const bool joins = !name_.empty() && token.data() - (name_.data() + name_.size()) <= 1 &&
                       token.data()[-1] != '\t' && name_.size() < kMaxPrintedNameBytes;
    name_ = joins ? std::string_view(name_.begin(), token.end()) : token;
  }

  void TakeMark(std::string_view mark) {
    const bool is_open = name_.find('(') != std::string_view::npos && !name_.ends_with(')');
    if (mark == "'" || mark == "\"" || ((mark == "[" || mark == "(") && NumberIn(Next(1)))) return;
    // As in "time (ms)", but not in "Training (epoch: 1".
    const bool in_name = mark == "(" ? Next(2) == ")" : mark == ")" && is_open;
    if (in_name && !name_.empty() && assignment_.empty()) return ExtendName(mark);
    EndName();
  }

  void TakeNumber(Phrase phrase) {
    static const RE2 kUnit(kUnits);
    const std::string_view token = tokens_[at_];
    phrase.name = absl::StripSuffix(name_, " is");
    phrase.is_assigned = !assignment_.empty();
    // "[12/30 10:00:01]" is a date.
    phrase.is_bracketed = at_ > 0 && tokens_[at_ - 1] == "[" &&
                          !(BeginsWithDigit(Next(1)) && absl::StrContains(Next(1), ':'));
    // As in "number of nan iterations: 0" and "top 5: 0.9".
    const bool is_word =
        !phrase.is_assigned &&
        (BeginsWithDigit(token) ? !name_.empty() && NameGoesOn() && NumberIn(Next(2)) &&
                                      CounterOf(phrase, step_name_) == Counter::kNone
                                : name_.empty() || EndsInProse(name_));
    if (is_word) return ExtendName(token);
    // The commas of a list are no decimal ones.
    const bool in_list = phrase.is_bracketed || (at_ > 0 && tokens_[at_ - 1] == "(");
    if (in_list && phrase.total.empty() && absl::StrContains(token, ',')) phrase.name = {};
    // In "2.3 tok/s 1200" that is the next name.
    if (phrase.unit.empty() && RE2::FullMatch(Next(1), kUnit) && Next(2) != ":" && Next(2) != "=" &&
        !NumberIn(Next(2))) {
      phrase.unit = tokens_[++at_];
    }
    phrases_.push_back(phrase);
    EndName();
  }

  const std::vector<std::string_view> tokens_;
  const std::string_view step_name_;
  size_t at_ = 0;
  std::string_view name_;
  // The colon or equals sign that has followed the name.
  std::string_view assignment_;
  std::vector<Phrase> phrases_;
};

// The last word such as "train" or "val".
std::string_view ModeIn(std::string_view text) {
  std::string_view mode;
  for (const std::string_view word : WordsOf(text)) {
    if (IsAmong(word, kEvaluationWords) || IsAmong(word, kTrainingWords)) mode = word;
  }
  return mode;
}

// As a terminal would leave it, and with "10 / 50" and the like as one token.
std::string AsShown(std::string_view line) {
  static const RE2 kEscape(R"(\x1b\[[0-9;?]*[a-zA-Z])");
  static const RE2 kSlash(R"((\d) */ *(\d))");
  static const RE2 kRange(R"((@0?\.50?):(0?\.95[:= ]+[\d.]))");
  static const RE2 kSpacedStep(
      R"((?i)((?:step|iter\w*)[ :=]+\d{1,3})(?: (\d{3}))? (\d{3} *[|,;:/]))");
  std::string shown(line.substr(line.rfind('\r') + 1));
  if (shown.size() > kMaxPrintedBytes) return "";
  absl::StrReplaceAll({{"\u00a0", " "}, {"\u202f", " "}, {"\u2212", "-"}}, &shown);
  RE2::GlobalReplace(&shown, kEscape, "");
  RE2::GlobalReplace(&shown, kSlash, R"(\1/\2)");
  RE2::GlobalReplace(&shown, kRange, R"(\1-\2)");
  RE2::Replace(&shown, kSpacedStep, R"(\1\2\3)");
  return shown;
}

std::vector<Counter> CountersOf(std::span<const Phrase> phrases, std::string_view step_name) {
  std::vector<Counter> counters;
  counters.reserve(phrases.size());
  for (const Phrase& phrase : phrases) counters.push_back(CounterOf(phrase, step_name));
  bool has_epoch = std::ranges::find(counters, Counter::kEpoch) != counters.end();
  const bool has_episode = std::ranges::find(counters, Counter::kEpisode) != counters.end();
  bool has_value = false;
  for (size_t i = 0; i < phrases.size(); ++i) {
    const Phrase& phrase = phrases[i];
    // The length of an episode, and a score such as "correct [450/500]".
    if ((has_episode && counters[i] == Counter::kStep &&
         absl::EndsWithIgnoreCase(phrase.name, "s")) ||
        (has_value && counters[i] == Counter::kProgress && !phrase.name.empty())) {
      counters[i] = Counter::kNone;
    }
    has_value |=
        counters[i] == Counter::kNone && !phrase.name.empty() && !IsSourceFile(phrase.name);
    // "[0/5][50/1583]" and "Train: 0 [50/1251]" begin with the epoch.
    if (!has_epoch && i + 1 < phrases.size() && counters[i + 1] == Counter::kProgress &&
        phrases[i + 1].name.empty() && phrase.unit.empty() && ParseWhole(phrase.number) &&
        counters[i] >= Counter::kProgress &&
        (counters[i] == Counter::kProgress || !ModeIn(phrase.name).empty())) {
      counters[i] = Counter::kEpoch;
      has_epoch = true;
    }
    // Alone, that is the batch's size.
    if (counters[i] == Counter::kBatch && !has_epoch && phrase.total.empty()) {
      counters[i] = Counter::kNone;
    }
  }
  return counters;
}

}  // namespace

PrintedLine ReadPrintedLine(std::string_view line, std::string_view step_name) {
  static const RE2 kSetting(R"(=(?:True|False|None)\b.*=(?:True|False|None)\b)");
  static const RE2 kTime(
      R"(^\[?(\d{4}[-/]\d\d[-/]\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:\d\d)?))");
  static const RE2 kLossLine(R"((?i)^epoch *: *\d+ *[,;] *step *: *\d+ *[,;])");
  static const RE2 kHeading(R"((?i)\W*epoch\W*\d+(?:(?:/| of )\d+)?\W*)");
  // As torchrun, mpirun and srun label a rank's lines.
  static const RE2 kRank(R"((?i)^(?:\[(?:rank ?|default|\d+,)(\d+)\](?:<std...>)?:?|(\d+): ))");
  PrintedLine read;
  std::string shown = AsShown(line);
  std::string bare_rank;
  if (RE2::PartialMatch(shown, kRank, &read.rank, &bare_rank) && bare_rank.empty()) {
    RE2::Replace(&shown, kRank, "");
  }
  read.is_heading = RE2::FullMatch(shown, kHeading);
  if (RE2::PartialMatch(shown, kSetting)) return read;
  RE2::PartialMatch(shown, kTime, &read.time);
  read.is_of_loss_file = RE2::PartialMatch(shown, kLossLine);
  const std::vector<Phrase> phrases = PhraseReader(shown, step_name).Read(read.unread);
  const std::vector<Counter> counters = CountersOf(phrases, step_name);
  const auto best = std::ranges::min_element(counters);
  const Phrase* step = best != counters.end() && *best < Counter::kEpoch
                           ? &phrases[best - counters.begin()]
                           : nullptr;
  const auto before = [&](const Phrase& phrase) {
    return std::string_view(shown).substr(0, phrase.number.data() - shown.data());
  };

  std::string_view mode;
  absl::flat_hash_map<std::string, int> uses;
  for (size_t i = 0; i < phrases.size(); ++i) {
    const Phrase& phrase = phrases[i];
    if (&phrase == step) continue;
    if (counters[i] == Counter::kEpoch && read.epoch.empty()) {
      read.epoch = phrase.number;
      continue;
    }
    const bool is_counter = counters[i] != Counter::kNone && counters[i] != Counter::kBatch &&
                            counters[i] != Counter::kEpisode;
    if (is_counter || phrase.name.empty() || !phrase.total.empty() || IsSourceFile(phrase.name) ||
        (!phrase.is_assigned && EndsInProse(phrase.name))) {
      if (read.unread.empty()) read.unread = phrase.number;
      continue;
    }
    if (read.values.empty() && !read.is_of_loss_file) {
      read.is_evaluation = IsAmong(ModeIn(before(phrase)), kEvaluationWords);
      // "val loss" speaks for the rest of the line too, and "val_loss" only for itself.
      const size_t last_word = phrase.name.data() - shown.data() + phrase.name.rfind(' ') + 1;
      mode = ModeIn(std::string_view(shown).substr(0, last_word));
    }
    std::string name(phrase.name);
    if (IsAmong(mode, kEvaluationWords) && ModeIn(name).empty()) {
      name = absl::StrCat(absl::AsciiStrToLower(mode), "/", name);
    }
    if (!phrase.unit.empty()) absl::StrAppend(&name, " (", phrase.unit, ")");
    if (const int use = ++uses[name]; use > 1) absl::StrAppend(&name, " (", use, ")");
    read.values.push_back({std::move(name), std::string(phrase.number)});
    read.has_assignment |= phrase.is_assigned;
  }
  read.has_counter = step != nullptr || !read.epoch.empty();
  // "Test: [10/50]" counts the batches of the test.
  if (step != nullptr &&
      (step->total.empty() || !IsAmong(ModeIn(before(*step)), kEvaluationWords))) {
    read.step = step->number;
    read.total = step->total;
    if (!bare_rank.empty()) read.rank = bare_rank;
  }
  return read;
}

}  // namespace outfeed::logs
