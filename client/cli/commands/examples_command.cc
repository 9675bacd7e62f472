#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/run_parameters.h"
#include "client/cli/output/table.h"
#include "client/cli/output/terminal.h"
#include "client/cpp/reading/client.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"

namespace outfeed::cli {
namespace {

using Edits = google::protobuf::RepeatedPtrField<v1::Edit>;

// As speech recognition's scoring tools write them.
char MarkOf(v1::EditKind kind) {
  switch (kind) {
    case v1::EDIT_KIND_SUBSTITUTION:
      return 'S';
    case v1::EDIT_KIND_DELETION:
      return 'D';
    case v1::EDIT_KIND_INSERTION:
      return 'I';
    default:
      return ' ';
  }
}

// Prints the reference over the hypothesis, with marks under the places where they differ. `gap`
// follows each edit.
void PrintAlignment(const Edits& edits, std::string_view gap) {
  const std::vector<std::string> headings = {"  reference   ", "  hypothesis  ", "              "};
  std::vector<std::string> lines = headings;
  const auto print = [&] {
    for (const std::string& line : lines) PrintLine(absl::StripTrailingAsciiWhitespace(line));
    lines = headings;
  };
  const auto columns = static_cast<size_t>(TerminalColumns());
  const auto add = [&](std::string_view reference, std::string_view hypothesis, char mark) {
    const std::string texts[] = {Printable(reference), Printable(hypothesis)};
    const size_t width = std::max(DisplayWidth(texts[0]), DisplayWidth(texts[1]));
    if (lines != headings && lines[2].size() + width > columns) print();
    for (const size_t i : {0, 1}) {
      lines[i].append(texts[i]).append(width - DisplayWidth(texts[i]),
                                       texts[i].empty() ? '*' : ' ');
    }
    lines[2].append(width, mark);
  };
  for (const v1::Edit& edit : edits) {
    if (edit.kind() != v1::EDIT_KIND_MATCH) {
      add(edit.reference(), edit.hypothesis(), MarkOf(edit.kind()));
    } else {
      // A word at a time, so that a long match can be wrapped.
      for (std::string_view rest = edit.reference(); !rest.empty();) {
        const std::string_view word = rest.substr(0, std::min(rest.find(' '), rest.size()) + 1);
        add(word, word, ' ');
        rest.remove_prefix(word.size());
      }
    }
    for (std::string& line : lines) line += gap;
  }
  print();
}

Json ToJson(const Edits& edits) {
  std::vector<Json> list;
  for (const v1::Edit& edit : edits) {
    const std::string name = v1::EditKind_Name(edit.kind());
    list.push_back(Json::Object({{"kind", absl::AsciiStrToLower(name.substr(name.rfind('_') + 1))},
                                 {"reference", edit.reference()},
                                 {"hypothesis", edit.hypothesis()}}));
  }
  return Json::Array(list);
}

class ExamplesCommand : public Command {
  Usage Describe() override {
    return {
        .name = "examples",
        .summary = "Show the worst decodings of a run's CTC evaluation",
        .parameters = WithSelection(
            {
                RunArgument(run_),
                Argument("NAME", "The evaluation, as it was logged: eval, not eval/cer",
                         Into(name_)),
                Option("-n,--limit", "N", "How many to show (default 5)",
                       Into(options_.limit, 1, 20)),
                Flag("--words", "Align words, not characters", words_),
            },
            options_.selection),
        .notes =
            "It shows the highest step chosen. S marks a substitution, D a deletion and I an\n"
            "insertion.",
        .examples = {"outfeed examples speech/baseline eval",
                     "outfeed examples speech/baseline eval --step 2000 --words"},
    };
  }

  absl::Status Execute(const Context& context) override {
    OUTFEED_ASSIGN_OR_RETURN(const auto reply, context.client.CtcExamples(run_, name_, options_));
    context.json ? PrintJson(reply) : PrintText(reply);
    return absl::OkStatus();
  }

  static void PrintJson(const v1::GetCtcExamplesResponse& reply) {
    std::vector<Json> examples;
    for (const v1::CtcExample& example : reply.examples()) {
      examples.push_back(Json::Object({
          {"rank", example.rank()},
          {"row", example.row()},
          {"reference", example.reference()},
          {"hypothesis", example.hypothesis()},
          {"character_edits", example.character_edits()},
          {"reference_characters", example.reference_characters()},
          {"word_edits", example.word_edits()},
          {"reference_words", example.reference_words()},
          {"failure", example.failure().empty() ? Json() : example.failure()},
          {"alignment", ToJson(example.character_alignment())},
          {"word_alignment", ToJson(example.word_alignment())},
      }));
    }
    const Json document =
        Json::Object({{"step", reply.has_step() ? Cell(reply.step()).ToJson() : Json()},
                      {"rows", reply.rows()},
                      {"pending_evaluations", reply.pending_evaluations()},
                      {"examples", Json::Array(examples)}});
    PrintLine(document.text());
  }

  void PrintText(const v1::GetCtcExamplesResponse& reply) const {
    if (reply.pending_evaluations() > 0) {
      PrintNotice(
          absl::StrCat(reply.pending_evaluations(), " evaluations are still being decoded"));
    }
    if (!reply.has_step()) return PrintNotice("no decoded evaluation was found");
    PrintLine(absl::StrCat(Printable(name_), " at step ", reply.step(), ": ", reply.rows(), " rows",
                           reply.examples().empty() ? ", all decoded without fault" : ""));
    for (const v1::CtcExample& example : reply.examples()) {
      PrintLine(absl::StrCat("\nrank ", example.rank(), ", row ", example.row(), ": ",
                             example.character_edits(), " edits in ",
                             example.reference_characters(), " characters, ", example.word_edits(),
                             " in ", example.reference_words(), " words"));
      if (!example.failure().empty()) PrintLine("  not decoded: " + Printable(example.failure()));
      PrintAlignment(words_ ? example.word_alignment() : example.character_alignment(),
                     words_ ? " " : "");
    }
  }

  std::string run_;
  std::string name_;
  CtcExampleOptions options_ = {.limit = 5};
  bool words_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeExamplesCommand() { return std::make_unique<ExamplesCommand>(); }

}  // namespace outfeed::cli
