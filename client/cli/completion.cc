#include "client/cli/completion.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "formats/text/quote.h"

namespace outfeed::cli {
namespace {

bool IsOption(const Parameter& parameter) { return parameter.name.starts_with('-'); }

std::vector<std::string_view> NamesOf(const Parameter& option) {
  return absl::StrSplit(option.name, ',');
}

// Follows a command line word by word, and says what may come next.
class Completer {
 public:
  Completer(const Usage& program, std::span<const Usage> commands, NameLister list_names)
      : program_(program), commands_(commands), list_names_(list_names) {}

  void Pass(std::string_view word) {
    if (awaited_ != nullptr) return Give(*std::exchange(awaited_, nullptr), word);
    if (word.starts_with('-') && word != "-") {
      const size_t equals = word.find('=');
      const Parameter* option = Find(word.substr(0, equals));
      if (option == nullptr) return;
      if (option->value_name.empty()) return Give(*option, "");
      if (equals != std::string_view::npos) return Give(*option, word.substr(equals + 1));
      awaited_ = option;
    } else if (command_ == nullptr) {
      const auto found = std::ranges::find(commands_, word, &Usage::name);
      if (found != commands_.end()) command_ = &*found;
    } else if (const Parameter* argument = NextArgument()) {
      if (argument->name == "RUN") run_ = word;
      if (!argument->repeated) ++arguments_;
    }
  }

  void Complete(std::string_view word) {
    typed_ = word;
    const size_t equals = word.find('=');
    if (awaited_ == nullptr && word.starts_with("--") && equals != std::string_view::npos) {
      awaited_ = Find(word.substr(0, equals));
      prefix_ = word.substr(0, equals + 1);
    }
    if (awaited_ != nullptr) return CompleteValue(*awaited_, awaited_->value_name);
    if (command_ != nullptr && !word.starts_with('-') && NextArgument() != nullptr) {
      return CompleteValue(*NextArgument(), NextArgument()->name);
    }
    if (command_ == nullptr && !word.starts_with('-')) {
      for (const Usage& command : commands_) Offer(command.name, command.summary);
      return;
    }
    for (const Parameter* option : Options()) Offer(NamesOf(*option).back(), option->help);
    Offer("--help", "Print the help");
    if (command_ == nullptr) Offer("--version", "Print the version");
  }

  const std::vector<std::string>& lines() const { return lines_; }

 private:
  std::vector<const Parameter*> Options() const {
    std::vector<const Parameter*> options;
    for (const Usage* usage : {command_, &program_}) {
      if (usage == nullptr) continue;
      for (const Parameter& parameter : usage->parameters) {
        if (IsOption(parameter)) options.push_back(&parameter);
      }
    }
    return options;
  }

  const Parameter* Find(std::string_view name) const {
    for (const Parameter* option : Options()) {
      if (std::ranges::count(NamesOf(*option), name) > 0) return option;
    }
    return nullptr;
  }

  const Parameter* NextArgument() const {
    size_t passed = 0;
    for (const Parameter& parameter : command_->parameters) {
      if (!IsOption(parameter) && passed++ == arguments_) return &parameter;
    }
    return nullptr;
  }

  // Only the program's own options bear on what is offered, since they say which server to ask.
  void Give(const Parameter& option, std::string_view word) const {
    if (std::ranges::count(program_.parameters, option.name, &Parameter::name) > 0) {
      option.set(word).IgnoreError();
    }
  }

  void CompleteValue(const Parameter& parameter, std::string_view value_name) {
    if (value_name == "FILE" || value_name == "PATH") lines_ = {"files"};
    if (value_name.ends_with("DIR")) lines_ = {"folders"};
    for (const std::string& choice : ChoicesOf(parameter.set)) Offer(choice);
    if (value_name.find('|') != std::string_view::npos && ChoicesOf(parameter.set).empty()) {
      for (const std::string_view choice : absl::StrSplit(value_name, '|')) Offer(choice);
    }
    const bool is_series = !run_.empty() && !IsOption(parameter) && value_name == "NAME";
    if (value_name != "RUN" && !is_series) return;
    const std::string pattern = absl::StrCat(typed_.substr(prefix_.size()), "*");
    for (const std::string& name : list_names_(is_series ? run_ : "", pattern)) Offer(name);
  }

  void Offer(std::string_view candidate, std::string_view description = "") {
    const std::string whole = absl::StrCat(prefix_, candidate);
    // A name with a control character would act on the terminal, or split into two candidates.
    if (!whole.starts_with(typed_) || Printable(whole) != whole) return;
    lines_.push_back(absl::StrCat(whole, description.empty() ? "" : "\t", description));
  }

  const Usage& program_;
  const std::span<const Usage> commands_;
  const NameLister list_names_;
  std::vector<std::string> lines_ = {"words"};
  const Usage* command_ = nullptr;
  // The option whose value comes next.
  const Parameter* awaited_ = nullptr;
  size_t arguments_ = 0;
  std::string run_;
  std::string_view typed_;
  // Of `typed_`: "--option=".
  std::string_view prefix_;
};

}  // namespace

std::vector<std::string> Completions(const Usage& program, std::span<const Usage> commands,
                                     std::span<const std::string> words, NameLister list_names) {
  if (words.empty()) return {};
  Completer completer(program, commands, list_names);
  for (const std::string& word : words.first(words.size() - 1)) completer.Pass(word);
  completer.Complete(words.back());
  return completer.lines();
}

}  // namespace outfeed::cli
