// Text is UTF-8, unless a byte-order mark or the user says otherwise. Nothing is guessed.

#ifndef OUTFEED_FORMATS_ENCODING_H_
#define OUTFEED_FORMATS_ENCODING_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace outfeed {

// What the user has said of a text file.
struct TextEncoding {
  // Such as "cp1252". Empty for UTF-8.
  std::string name;
  // Whether there is an --encoding option, which an error can then advise.
  bool has_option = false;
};

// Converts the text of one file to UTF-8, piece by piece. For one thread.
class TextDecoder {
 public:
  // A byte-order mark at the `start` of the text overrules `name`. Fails if the name is unknown.
  static absl::StatusOr<TextDecoder> Create(std::string_view name, std::string_view start = "");

  const std::string& name() const { return name_; }

  // Moves the whole characters of `bytes` to `text`. False if it stopped at bytes that are no
  // character. UTF-8 is only copied, so the caller must check that.
  bool Decode(std::string_view& bytes, std::string& text);

 private:
  struct Closer {
    void operator()(void* converter) const;
  };

  std::string name_ = "UTF-8";
  std::unique_ptr<void, Closer> converter_;
};

}  // namespace outfeed

#endif  // OUTFEED_FORMATS_ENCODING_H_
