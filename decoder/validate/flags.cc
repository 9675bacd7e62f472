#include "decoder/validate/flags.h"

#include <string>
#include <string_view>
#include <type_traits>

#include "CLI/CLI.hpp"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "formats/text/quote.h"
#include "version/version.h"

namespace outfeed::ctc {
namespace {

// "--verbose", "--verbose on" and "--verbose False" are all in use.
void AddSwitch(CLI::App& app, const std::string& name, bool& target, const std::string& help) {
  const auto parse = [name, &target](const std::string& text) {
    if (text.empty() || absl::EqualsIgnoreCase(text, "on")) {
      target = true;
    } else if (absl::EqualsIgnoreCase(text, "off")) {
      target = false;
    } else if (!absl::SimpleAtob(text, &target)) {
      throw CLI::ValidationError(name, Quoted(text) + " is not on, off, true or false");
    }
  };
  app.add_option_function<std::string>(name, parse, help)->expected(0, 1)->type_name("ON|OFF");
}

// A shell turns an unquoted {1,2,3} into three arguments, so those are taken too.
template <typename Number, typename Target>
CLI::Option* AddList(CLI::App& app, const std::string& name, Target& target,
                     const std::string& help) {
  const auto parse = [name, &target](const CLI::results_t& arguments) {
    const std::string text = absl::StrJoin(arguments, ",");
    std::vector<Number> numbers;
    for (const std::string_view field :
         absl::StrSplit(text, absl::ByAnyChar("{}, \t\r\n"), absl::SkipEmpty())) {
      if (field == "%%") continue;  // What CLI11 adds after an empty list.
      bool parsed = false;
      if constexpr (std::is_integral_v<Number>) {
        parsed = absl::SimpleAtoi(field, &numbers.emplace_back());
      } else {
        parsed = absl::SimpleAtod(field, &numbers.emplace_back());
      }
      if (!parsed) throw CLI::ValidationError(name, Quoted(field) + " is not a valid number");
    }
    target = numbers;
    return true;
  };
  return app.add_option(name, parse, help)
      ->expected(1, -1)
      ->allow_extra_args()
      ->type_name("{A,B,...}");
}

}  // namespace

std::variant<ValidateFlags, int> ParseValidateFlags(int argc, char** argv) {
  ValidateFlags flags;
  CLI::App app(
      "Decodes CTC output as TensorFlow does and checks the result; or, without --inference, "
      "prints "
      "the CTC loss and its gradient.",
      "ctc_model_validate");
  app.set_version_flag("--version", std::string("ctc_model_validate ") + kVersion);
  app.footer(
      "EXAMPLES:\n"
      "  ctc_model_validate --inference --test-length 50 --num-classes 29\n"
      "  ctc_model_validate --input 0.6,0.6,0.4,0.4 --input-shape 2,2 --expectedSequence 1");
  app.get_formatter()->enable_footer_formatting(false);
  AddSwitch(app, "--inference", flags.inference, "Decode, rather than work out the loss");
  AddSwitch(app, "--all-paths", flags.all_paths, "Search every label sequence, not a beam");
  AddSwitch(app, "--normalise", flags.normalise,
            "Divide the loss by the length of the sequence with its blanks");
  AddSwitch(app, "--verbose", flags.verbose, "Print the input too");
  app.add_option("--beam-width", flags.beam_width)->capture_default_str();
  app.add_option("--blank-class", flags.blank_class, "In --input")->capture_default_str();

  CLI::Option* input = AddList<double>(app, "--input", flags.input,
                                       "Probabilities: all frames of class 0, then of class 1...");
  CLI::Option* shape =
      AddList<int32_t>(app, "--input-shape", flags.input_shape, "{CLASSES,FRAMES}");
  input->needs(shape);
  shape->needs(input);
  AddList<int32_t>(app, "--expectedSequence", flags.expected_sequence,
                   "The labels to expect; for the loss of an --input, its true labels");
  app.add_option("--expectedLogProb", flags.expected_log_prob, "To be matched within 1%");

  app.add_option("--seed", flags.seed, "Of the random input that is used without --input")
      ->capture_default_str();
  app.add_option("--test-length", flags.test_length, "Its frames")->capture_default_str();
  app.add_option("--num-classes", flags.num_classes, "Its classes; the last is the blank")
      ->capture_default_str();
  app.add_option("--sequence-length", flags.sequence_length,
                 "The length of the sequence that it favours [half the frames]");

  bool ignored = false;
  AddSwitch(app, "--log", ignored, "Changes nothing: sums are always of logarithms");
  AddSwitch(app, "--doubles", ignored, "Changes nothing: sums are always in double precision");
  app.add_option("--test", "Changes nothing")->expected(0, 1);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return flags;
}

}  // namespace outfeed::ctc
