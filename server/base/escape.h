#ifndef OUTFEED_SERVER_BASE_ESCAPE_H_
#define OUTFEED_SERVER_BASE_ESCAPE_H_

#include <string>
#include <string_view>

#include "server/base/log.h"

namespace outfeed {

// `text` as valid UTF-8 in which whatever could end a line, steer a terminal or reorder what is
// shown is written as an escape. For JSON, the result may stand between double quotes.
std::string EscapeForLog(std::string_view text, LogFormat format);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_BASE_ESCAPE_H_
