#ifndef OUTFEED_FORMATS_LOGS_PRINTED_LINE_H_
#define OUTFEED_FORMATS_LOGS_PRINTED_LINE_H_

#include <string>
#include <string_view>
#include <vector>

namespace outfeed::logs {

// What a line that a job has printed says. Whatever it lacks is empty.
//
//   step 10 | loss 2.31 | time 13.9ms
//   Epoch: [3] [10/1251] eta: 1:21:45 lr: 0.001 loss: 2.86 (2.74)
struct PrintedLine {
  struct Value {
    // With its unit, as in "time (ms)". No two of a line are the same.
    std::string name;
    std::string number;
  };

  // It has a step or an epoch, though perhaps only one that counts an evaluation's batches.
  bool has_counter = false;
  // It begins "epoch: 1, step: 7".
  bool is_of_loss_file = false;
  // A word such as "val" comes before its first value. Names that lack one then begin "val/".
  bool is_evaluation = false;
  // A value comes after a colon or an equals sign.
  bool has_assignment = false;
  // It is just "Epoch 3", which then holds for the lines below.
  bool is_heading = false;
  std::string rank;
  std::string time;
  std::string epoch;
  std::string step;
  // What the step is out of.
  std::string total;
  std::vector<Value> values;
  // The first number that is none of these.
  std::string unread;

  // It is a row of the log if it comes below a heading.
  bool fits_heading() const { return epoch.empty() && (has_counter || has_assignment); }
};

// `step_name` is LogOptions::step_column. A line of settings, or a very long one, says nothing.
PrintedLine ReadPrintedLine(std::string_view line, std::string_view step_name);

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_PRINTED_LINE_H_
