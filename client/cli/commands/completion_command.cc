// `outfeed completion`

#include <array>
#include <memory>
#include <string_view>

#include "client/cli/commands/commands.h"
#include "client/cli/output/terminal.h"

namespace outfeed::cli {
namespace {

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

}  // namespace

std::unique_ptr<Command> MakeCompletionCommand() { return std::make_unique<CompletionCommand>(); }

}  // namespace outfeed::cli
