#include "client/cli/completion.h"

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands/commands.h"
#include "client/cli/output/terminal.h"
#include "formats/text/quote.h"

namespace outfeed::cli {
namespace {

// A key press must not hang on a server that is away.
constexpr absl::Duration kPatience = absl::Seconds(2);

// Bash splits words at = and :, so the script splits the line itself, and then trims what it offers
// to the part that bash replaces.
constexpr std::string_view kBash = R"script(_outfeed() {
  local line=${COMP_LINE:0:COMP_POINT} current=${2-} words reply candidate
  # shellcheck disable=SC2162
  read -a words <<<"$line"
  [[ $line == *[^\\][[:space:]] ]] && words+=('')
  mapfile -t reply < <("${words[0]/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)
  COMPREPLY=()
  case ${reply[0]-} in
    files | folders)
      compopt -o filenames 2>/dev/null
      if [[ ${reply[0]} == files ]]; then
        mapfile -t COMPREPLY < <(compgen -f -- "$current")
      else
        mapfile -t COMPREPLY < <(compgen -d -- "$current")
      fi
      ;;
    words)
      local word=${words[-1]} kept=
      [[ $word == *[=:]* && $current != *[=:]* ]] && kept=${word%"${word##*[=:]}"}
      for candidate in "${reply[@]:1}"; do
        candidate=${candidate%%$'\t'*}
        COMPREPLY+=("$(printf %q "${candidate#"$kept"}")")
      done
      ;;
  esac
}
complete -F _outfeed outfeed)script";

constexpr std::string_view kZsh = R"script(#compdef outfeed
_outfeed() {
  local -a reply described
  local line
  reply=("${(@f)$(${(Q)~words[1]} __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
  case $reply[1] in
    files) compset -P '--*='; _files ;;
    folders) compset -P '--*='; _files -/ ;;
    words)
      for line in "${(@)reply[2,-1]}"; do
        line=${${line//\\/\\\\}//:/\\:}
        described+=("${line/$'\t'/:}")
      done
      _describe outfeed described
      ;;
  esac
}
if [[ $funcstack[1] == _outfeed ]]; then _outfeed "$@"; else compdef _outfeed outfeed; fi)script";

constexpr std::string_view kFish = R"script(function __outfeed_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l reply (command $words[1] __complete $words[2..] "$current" 2>/dev/null)
    switch "$reply[1]"
        case files
            __fish_complete_path "$current"
        case folders
            __fish_complete_directories "$current"
        case words
            string join -- \n $reply[2..]
    end
end
complete -c outfeed -f -a '(__outfeed_complete)')script";

class CompletionCommand : public Command {
  Usage Describe() override {
    const Setter shell = OneOf({"bash", "zsh", "fish"}, [this](size_t i) { shell_ = i; });
    return {
        .name = "completion",
        .summary = "Print the script that lets a shell complete commands, options and runs",
        .parameters = {Argument("SHELL", "bash, zsh or fish", shell)},
        .notes =
            "Save it once, in the place for your shell. It stays valid when Outfeed is upgraded.\n"
            "  bash  ~/.local/share/bash-completion/completions/outfeed\n"
            "  zsh   _outfeed, in a folder on $fpath\n"
            "  fish  ~/.config/fish/completions/outfeed.fish",
        .examples = {"outfeed completion bash", "outfeed completion fish"},
    };
  }

  absl::Status Execute(const Context& /*context*/) override {
    PrintLine(std::array{kBash, kZsh, kFish}[shell_]);
    return absl::OkStatus();
  }

  size_t shell_ = 0;
};

bool IsOption(const Parameter& parameter) { return parameter.name.starts_with('-'); }

std::vector<std::string_view> NamesOf(const Parameter& option) {
  return absl::StrSplit(option.name, ',');
}

// Follows a command line word by word, and says what may come next.
class Completer {
 public:
  Completer(const Usage& program, std::span<const Usage> commands, ClientOptions& options)
      : program_(program), commands_(commands), options_(options) {}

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
    PrintLine("words");
    if (command_ == nullptr && !word.starts_with('-')) {
      for (const Usage& command : commands_) Offer(command.name, command.summary);
      return;
    }
    for (const Parameter* option : Options()) Offer(NamesOf(*option).back(), option->help);
    Offer("--help", "Print the help");
    if (command_ == nullptr) Offer("--version", "Print the version");
  }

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
    if (value_name == "FILE" || value_name == "PATH") return PrintLine("files");
    if (value_name.ends_with("DIR")) return PrintLine("folders");
    PrintLine("words");
    for (const std::string& choice : ChoicesOf(parameter.set)) Offer(choice);
    if (value_name.find('|') != std::string_view::npos && ChoicesOf(parameter.set).empty()) {
      for (const std::string_view choice : absl::StrSplit(value_name, '|')) Offer(choice);
    }
    const bool is_series = !run_.empty() && !IsOption(parameter) && value_name == "NAME";
    if (value_name != "RUN" && !is_series) return;

    options_.connect_timeout = options_.timeout = kPatience;
    const absl::StatusOr<Client> client = Client::Create(options_);
    if (!client.ok()) return;
    const std::string pattern = absl::StrCat(typed_.substr(prefix_.size()), "*");
    const auto offer_all = [&](const auto& listed) {
      if (!listed.ok()) return;
      for (const auto& item : *listed) Offer(item.name());
    };
    is_series ? offer_all(client->Series(run_, {.name_pattern = pattern}))
              : offer_all(client->Runs({.name_pattern = pattern}));
  }

  void Offer(std::string_view candidate, std::string_view description = "") const {
    const std::string whole = absl::StrCat(prefix_, candidate);
    // A name with a control character would act on the terminal, or split into two candidates.
    if (!whole.starts_with(typed_) || Printable(whole) != whole) return;
    PrintLine(absl::StrCat(whole, description.empty() ? "" : "\t", description));
  }

  const Usage& program_;
  const std::span<const Usage> commands_;
  ClientOptions& options_;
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

void PrintCompletions(const Usage& program, std::span<const Usage> commands,
                      std::span<char* const> words, ClientOptions& options) {
  if (words.empty()) return;
  Completer completer(program, commands, options);
  for (const char* word : words.first(words.size() - 1)) completer.Pass(word);
  completer.Complete(words.back());
}

std::unique_ptr<Command> MakeCompletionCommand() { return std::make_unique<CompletionCommand>(); }

}  // namespace outfeed::cli
