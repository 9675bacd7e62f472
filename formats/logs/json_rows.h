#ifndef OUTFEED_FORMATS_LOGS_JSON_ROWS_H_
#define OUTFEED_FORMATS_LOGS_JSON_ROWS_H_

#include <memory>

#include "formats/input_file.h"
#include "formats/logs/row_source.h"

namespace outfeed::logs {

enum class JsonLayout {
  // An object on each line. A damaged line spoils no other.
  kLines,
  // Objects that span lines, or an array of objects.
  kDocument,
};

// A row for each object, with the keys of nested objects joined by slashes. An array is one cell,
// of the form "[1,2,3]". An object with a "log_history", which Hugging Face's trainer_state.json
// is, stands for the objects in that.
std::unique_ptr<RowSource> OpenJsonRows(InputFile file, JsonLayout layout, bool growing);

}  // namespace outfeed::logs

#endif  // OUTFEED_FORMATS_LOGS_JSON_ROWS_H_
