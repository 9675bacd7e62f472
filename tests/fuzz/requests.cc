#include "tests/fuzz/requests.h"

#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/io/tokenizer.h"
#include "outfeed/v1/ingest.pb.h"

namespace outfeed::fuzz {
namespace {

using ::google::protobuf::Message;
using ::google::protobuf::TextFormat;

struct Request {
  const Method* method = nullptr;
  std::unique_ptr<Message> message;
};

// With no message if the line is not a request.
Request Parse(const MethodTable& table, std::string_view line) {
  struct : google::protobuf::io::ErrorCollector {
    void RecordError(int, int, std::string_view) override {}
  } silence;
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(line, absl::MaxSplits(' ', 1));
  for (const Method& method : table.methods()) {
    if (method.descriptor->name() != parts.first || !method.handle) continue;
    std::unique_ptr<Message> message(method.request_prototype->New());
    TextFormat::Parser parser;
    parser.RecordErrorsTo(&silence);
    // The round trip refuses what could not have come over the wire.
    if (parser.ParseFromString(parts.second, message.get()) &&
        message->ParseFromString(message->SerializeAsString())) {
      return {&method, std::move(message)};
    }
  }
  return {};
}

bool Answer(const MethodTable& table, std::string_view line) {
  const auto [method, request] = Parse(table, line);
  if (request == nullptr) return false;
  if (const auto* wait = request->GetDescriptor()->FindFieldByName("wait_ms")) {
    request->GetReflection()->ClearField(request.get(), wait);
  }
  const std::unique_ptr<Message> response(method->response_prototype->New());
  absl::Status status = method->handle(Call(), *request, *response);
  Require(!absl::IsInternal(status) && !absl::IsDataLoss(status) && !absl::IsUnknown(status),
          status.ToString());
  Require(response->ParseFromString(response->SerializeAsString()), "a reply is not UTF-8");
  if (const auto* written = google::protobuf::DynamicCastMessage<v1::WriteResponse>(&*response)) {
    for (const v1::Rejection& rejection : written->state().rejections()) {
      status.Update(absl::InvalidArgumentError(rejection.reason()));
    }
  }
  return Accepted(status);
}

}  // namespace

std::string Line(std::string_view text) { return absl::StrReplaceAll(text, {{"\n", " "}}) + "\n"; }

bool AnswerAll(const MethodTable& table, std::string_view input) {
  bool accepted = true;
  for (const std::string_view line : absl::StrSplit(input, '\n', absl::SkipEmpty())) {
    accepted &= Answer(table, line);
  }
  return accepted;
}

std::string MutatedRequests(const MethodTable& table, std::string_view input, Random& random) {
  std::vector<std::string> lines = absl::StrSplit(input, '\n', absl::SkipEmpty());
  if (lines.empty() || random() % 16 == 0) {
    const std::vector<Method>& methods = table.methods();
    lines.emplace_back(methods[random() % methods.size()].descriptor->name());
  }
  std::string& line = lines[random() % lines.size()];
  if (const auto [method, request] = Parse(table, line); request != nullptr) {
    Mutate(*request, random);
    TextFormat::Printer printer;
    printer.SetSingleLineMode(true);
    std::string text;
    printer.PrintToString(*request, &text);
    line = absl::StrCat(method->descriptor->name(), " ", text);
  }
  return absl::StrJoin(lines, "\n");
}

}  // namespace outfeed::fuzz
