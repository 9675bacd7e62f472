#include "client/cpp/logging/endings/exits.h"

#include <atomic>
#include <cstdlib>
#include <exception>

#include "absl/strings/str_cat.h"
#include "client/cpp/logging/endings/signals.h"

namespace outfeed {
namespace {

ExitReactions exit_reactions;
std::terminate_handler previous_terminate_handler = nullptr;

void OnExit(int status, void* /*argument*/) {
  HaltIfDying();
  exit_reactions.on_exit(status);
  HaltIfDying();
}

[[noreturn]] void OnTerminate() {
  HaltIfDying();
  static std::atomic<bool> entered = false;
  if (!entered.exchange(true)) {
    exit_reactions.on_terminate(std::current_exception() == nullptr
                                    ? "std::terminate was called"
                                    : DescribeException("uncaught exception"));
  }
  if (previous_terminate_handler != nullptr) previous_terminate_handler();
  std::abort();
}

}  // namespace

void WatchExits(ExitReactions reactions) {
  exit_reactions = reactions;
  previous_terminate_handler = std::set_terminate(OnTerminate);
  on_exit(OnExit, nullptr);
}

std::string DescribeException(std::string_view what) {
  try {
    throw;
  } catch (const std::exception& exception) {
    return absl::StrCat(what, ": ", exception.what());
  } catch (...) {
    return std::string(what);
  }
}

}  // namespace outfeed
