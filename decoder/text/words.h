#ifndef OUTFEED_DECODER_TEXT_WORDS_H_
#define OUTFEED_DECODER_TEXT_WORDS_H_

#include <string_view>
#include <vector>

namespace outfeed::ctc {

// The runs of `text` between ASCII white space. The second form reuses the memory of `words`.
std::vector<std::string_view> SplitWords(std::string_view text);
void SplitWords(std::string_view text, std::vector<std::string_view>& words);

}  // namespace outfeed::ctc

#endif  // OUTFEED_DECODER_TEXT_WORDS_H_
