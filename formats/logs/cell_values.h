// What the keys and the cells of text logs mean.

#ifndef OUTFEED_FORMATS_LOGS_CELL_VALUES_H_
#define OUTFEED_FORMATS_LOGS_CELL_VALUES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace outfeed::logs {

// What a key says about its row. Where a row has several keys of one role, the lowest `preference`
// has it, and the others are ordinary values.
struct KeyRole {
  enum Kind {
    kNone,
    kStep,
    kEpoch,
    kTime,
    kName,
    kValue,
    kCount,
    kRank,
    kAttempt,
    kRun,
    kSplit,
    kKinds
  };

  Kind kind = kNone;
  int preference = 0;
};

// In lower case, trimmed, and with underscores for spaces and hyphens: "Wall time" is "wall_time".
std::string PlainKey(std::string_view key);

// `step_column` is LogOptions::step_column.
KeyRole RoleOfKey(std::string_view key, std::string_view step_column = "");

// Of a key such as "total_steps" or "episode", which holds the step only if its numbers count up:
// its place in the order of preference.
std::optional<int> PreferenceAsCounter(std::string_view key);

// Empty, or a word such as NA and null.
bool IsMissing(std::string_view text);

// Exact to 64 bits if written in digits. Forms such as 12.0 and 1e3 count up to 2^53.
std::optional<int64_t> ParseWhole(std::string_view text);

// A date, or a time since 1970 whose size shows its unit: seconds, or milli-, micro- or
// nanoseconds. Numbers that would lie before 2001 count only with `small_seconds`, and then as
// seconds.
std::optional<int64_t> ParseTimeMs(std::string_view text, bool small_seconds);

// A spreadsheet's days since 1900, from the year 2000 to 2100.
std::optional<int64_t> SerialDateAsMs(double days);

std::optional<int64_t> SecondsAsMs(double seconds);

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_CELL_VALUES_H_
