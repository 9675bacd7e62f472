// Keeps text in a CSV file from being run as a formula, in a way that can be undone.
//
// Text that begins with = + - or @, perhaps after blanks, gets an apostrophe before it, and so does
// text that would otherwise look as if it had got one. Text with a carriage return, a zero byte
// or a line that begins with a byte-order mark, which few readers keep, becomes '\ followed by the
// text with \r, \n, \0 and \\ as escapes.

#ifndef OUTFEED_FORMATS_SPREADSHEET_TEXT_H_
#define OUTFEED_FORMATS_SPREADSHEET_TEXT_H_

#include <string>
#include <string_view>

namespace outfeed {

std::string EscapeForSpreadsheets(std::string_view text);

// Leaves alone what EscapeForSpreadsheets cannot have made.
std::string UnescapeFromSpreadsheets(std::string_view text);

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_SPREADSHEET_TEXT_H_
