// Makes users' text safe to show. Each result is valid UTF-8 in which stray bytes, and whatever
// could end a line, steer a terminal or reorder what is shown, are written as escapes.

#ifndef OUTFEED_FORMATS_TEXT_QUOTE_H_
#define OUTFEED_FORMATS_TEXT_QUOTE_H_

#include <string>
#include <string_view>

namespace outfeed {

enum class Escapes {
  kTerminal,  // \n, \t, \x1b and \u202e.
  kLog,       // The same, but a line feed is \x0a and a tab \x09.
  kQuoted,    // As for a terminal, and also \" and \\.
  kJson,      // What may stand between the quotes of a JSON string. A stray byte reads as \xff.
};

std::string Printable(std::string_view text, Escapes escapes = Escapes::kTerminal);

// For naming a thing in a message: in double quotes, and cut short if it is long.
std::string Quoted(std::string_view text);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_TEXT_QUOTE_H_
