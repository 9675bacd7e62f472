// For targets whose input holds protobuf messages. Most changes to their bytes only make protobuf
// refuse them, so half of the changes are made to a field instead.

#ifndef OUTFEED_TESTS_FUZZ_MESSAGES_H_
#define OUTFEED_TESTS_FUZZ_MESSAGES_H_

#include <random>
#include <string>
#include <string_view>

#include "google/protobuf/message.h"
#include "google/protobuf/text_format.h"
#include "tests/fuzz/target.h"

namespace outfeed::fuzz {

using Random = std::mt19937_64;

// The target defines this one, with the help of `Mutate`.
std::string Mutated(std::string_view input, Random& random);

// Sets, clears, adds or removes one value somewhere in `message`. It favours the ends of ranges.
void Mutate(google::protobuf::Message& message, Random& random);

template <typename Message>
Message FromText(std::string_view text) {
  Message message;
  Require(google::protobuf::TextFormat::ParseFromString(text, &message), text);
  return message;
}

}  // namespace outfeed::fuzz

#endif  // OUTFEED_TESTS_FUZZ_MESSAGES_H_
