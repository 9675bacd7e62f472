#include "formats/json_text.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "formats/json_stream.h"
#include "formats/number.h"
#include "formats/text/quote.h"
#include "rapidjson/document.h"
#include "rapidjson/writer.h"
#include "status/macros.h"

namespace outfeed {
namespace {

using rapidjson::SizeType;

// A handler of RapidJSON's events that stops the parser where containers nest too deeply.
template <typename Handler>
struct DepthLimited : Handler {
  using Handler::Handler;

  bool StartArray() { return ++depth <= kMaxJsonDepth && Handler::StartArray(); }
  bool StartObject() { return ++depth <= kMaxJsonDepth && Handler::StartObject(); }
  bool EndArray(SizeType size) {
    --depth;
    return Handler::EndArray(size);
  }
  bool EndObject(SizeType size) {
    --depth;
    return Handler::EndObject(size);
  }

  // The list of documents does not count.
  int depth = -1;
};

// RapidJSON calls a handler by its own type, so hiding a method is the way to override it.
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method)
struct TreeBuilder : DepthLimited<rapidjson::Document> {
  bool RawNumber(const char* text, SizeType size, bool /*copy*/) {
    const double number = ParseNumber({text, size}).value_or(INFINITY);
    return std::isfinite(number) && Double(number);
  }
};

// An output stream that keeps up with the lines of the input.
struct LineKeeper {
  using Ch = char;
  void Put(char byte) {
    for (; line_number < input.line_number(); ++line_number) text += '\n';
    text += byte;
  }
  void Flush() {}

  const LineReader& input;
  std::string text;
  int64_t line_number = 1;
};

struct TextBuilder : DepthLimited<rapidjson::Writer<LineKeeper>> {
  using DepthLimited::DepthLimited;
  bool RawNumber(const char* text, SizeType size, bool /*copy*/) {
    return RawValue(text, size, rapidjson::kNumberType);
  }
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

absl::Status SyntaxError(const JsonStream& stream) {
  if (stream.Peek() == 0)
    return stream.lines().Error("the JSON ends too soon; the file may be cut off");
  const std::string_view before = stream.before_token();
  return stream.lines().Error(absl::StrCat(
      "the JSON is wrong at the end of ",
      Quoted(absl::StrCat(before.substr(before.size() - std::min<size_t>(before.size(), 20)),
                          stream.from_token().substr(0, 1)))));
}

// Gives `handler` the file's documents as one list, and returns how many there are.
template <typename Handler>
absl::StatusOr<SizeType> ParseDocuments(JsonStream& stream, Handler& handler) {
  const auto refuse = [&](std::string_view cause) {
    return absl::InvalidArgumentError(absl::StrCat(stream.lines().name(), ": ", cause));
  };
  SizeType documents = 0;
  handler.StartArray();
  for (rapidjson::Reader reader; stream.SkipToDocument(); ++documents) {
    const rapidjson::ParseErrorCode code = reader.Parse<kJsonFlags>(stream, handler).Code();
    if (code == rapidjson::kParseErrorNone) continue;
    OUTFEED_RETURN_IF_ERROR(stream.lines().status());
    // Only comments were left.
    if (code == rapidjson::kParseErrorDocumentEmpty && stream.Peek() == 0) break;
    if (handler.depth > kMaxJsonDepth) {
      return refuse(absl::StrCat("its lists are nested more than ", kMaxJsonDepth, " deep"));
    }
    if (code == rapidjson::kParseErrorNumberTooBig || code == rapidjson::kParseErrorTermination) {
      return refuse("a number is too large for float64");
    }
    return SyntaxError(stream);
  }
  OUTFEED_RETURN_IF_ERROR(stream.lines().status());
  if (documents == 0) return refuse("the file is empty");
  handler.EndArray(documents);
  return documents;
}

JsonStream StreamOf(InputFile file, size_t max_bytes) {
  return {LineReader(std::move(file), TextOptions::UpTo(max_bytes)),
          JsonStream::Layout::kDocuments};
}

}  // namespace

absl::StatusOr<rapidjson::Document> ReadJson(InputFile file, size_t max_bytes) {
  JsonStream stream = StreamOf(std::move(file), max_bytes);
  TreeBuilder tree;
  absl::StatusOr<SizeType> documents;
  auto parse = [&](rapidjson::Document& /*tree*/) {
    return (documents = ParseDocuments(stream, tree)).ok();
  };
  rapidjson::Value& root = tree.Populate(parse);
  OUTFEED_RETURN_IF_ERROR(documents.status());
  if (*documents == 1) root = rapidjson::Value(std::move(root[0]));
  return rapidjson::Document(std::move(tree));
}

absl::StatusOr<std::string> ReadJsonText(InputFile file, size_t max_bytes) {
  JsonStream stream = StreamOf(std::move(file), max_bytes);
  LineKeeper output = {stream.lines()};
  TextBuilder writer(output);
  OUTFEED_ASSIGN_OR_RETURN(const SizeType documents, ParseDocuments(stream, writer));
  return documents == 1 ? output.text.substr(1, output.text.size() - 2) : output.text;
}

std::map<std::string_view, const rapidjson::Value*> MembersOf(const rapidjson::Value& object) {
  std::map<std::string_view, const rapidjson::Value*> members;
  for (const auto& member : object.GetObject()) {
    members[{member.name.GetString(), member.name.GetStringLength()}] = &member.value;
  }
  return members;
}

std::optional<double> NumberOf(const rapidjson::Value& value) {
  if (value.IsString()) return ParseNumber({value.GetString(), value.GetStringLength()});
  return value.IsNumber() ? std::optional(value.GetDouble()) : std::nullopt;
}

std::string DescribeJson(const rapidjson::Value& value) {
  if (value.IsString()) return Quoted({value.GetString(), value.GetStringLength()});
  // In the order of rapidjson::Type.
  constexpr const char* kKinds[] = {"null",  "boolean", "boolean", "object",
                                    "array", "string",  "number"};
  return absl::StrCat("a JSON ", kKinds[value.GetType()]);
}

}  // namespace outfeed
