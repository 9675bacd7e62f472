// A cause, as a rule words it.

#ifndef OUTFEED_SERVER_WATCHDOG_RULES_DIAGNOSIS_H_
#define OUTFEED_SERVER_WATCHDOG_RULES_DIAGNOSIS_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "outfeed/v1/report.pb.h"

namespace outfeed::watchdog {

// As v1::Cause. docs/diagnosis.md lists the kinds.
struct Diagnosis {
  // Leaves out what is empty, and cuts what the job gave to size.
  v1::Cause ToCause() const;

  std::string_view kind;
  std::string summary;
  std::vector<std::string> evidence;
  std::string fix;
  const v1::SourceLine* source = nullptr;
  const v1::Stack* stack = nullptr;
};

// Copies of a bounded size.
v1::SourceLine Bounded(const v1::SourceLine& line);
v1::Stack Bounded(const v1::Stack& stack);

// The job's own line, or failing that the one that is blamed.
const v1::SourceLine& OwnLine(const v1::Stack& stack);

// "train.py:41".
std::string FileAndLine(const v1::SourceLine& line);

// "fc.weight", "fc.weight and 3 other weights".
std::string Listed(const v1::Some& some, std::string_view noun);

// "51%", "0.02%".
std::string Percent(double share);

// "[8, 128]".
std::string ShapeText(std::span<const int64_t> shape);

// "float16", or "its type" if the server does not know it.
std::string_view TypeName(v1::DType dtype);

// `held` is such as "input held NaN".
Diagnosis DiagnoseInput(std::string_view held);

// For a CTC loss with samples that cannot be aligned.
Diagnosis DiagnoseShortInputs(const v1::CtcAudit& ctc);

// Of the operation that made a non-finite value. It has no kind if the job could not find that.
Diagnosis DiagnoseOperation(const v1::Operation& operation);

}  // namespace outfeed::watchdog

#endif  // OUTFEED_SERVER_WATCHDOG_RULES_DIAGNOSIS_H_
