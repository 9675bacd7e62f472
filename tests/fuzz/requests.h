// For targets that send requests to the server's methods. The input has a line for each: the
// method's name, and the message as text.

#ifndef OUTFEED_TESTS_FUZZ_REQUESTS_H_
#define OUTFEED_TESTS_FUZZ_REQUESTS_H_

#include <string>
#include <string_view>

#include "server/services/method_table.h"
#include "tests/fuzz/messages.h"

namespace outfeed::fuzz {

// For a seed that is written on several lines.
std::string Line(std::string_view text);

// Returns whether all succeeded. Whatever is asked, the server must never find itself broken.
bool AnswerAll(const MethodTable& table, std::string_view input);

std::string MutatedRequests(const MethodTable& table, std::string_view input, Random& random);

}  // namespace outfeed::fuzz

#endif  // OUTFEED_TESTS_FUZZ_REQUESTS_H_
