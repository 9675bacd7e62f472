// A training job for tests to script. Its arguments are the run's name and KEY=VALUE options. Each
// line of its input is a command and its KEY=VALUE arguments, parted by tabs and with C escapes,
// and is answered by one line. It closes the run at the end of its input.
// tests/conformance/python_job.py obeys the same commands.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "client/cpp/logging/run.h"
#include "client/cpp/reading/client.h"

namespace outfeed {
namespace {

class Arguments {
 public:
  explicit Arguments(std::span<const std::string> words) {
    for (const std::string& word : words) {
      auto& [key, value] = pairs_.emplace_back(absl::StrSplit(word, absl::MaxSplits('=', 1)));
      absl::CUnescape(std::string(key), &key);
      absl::CUnescape(std::string(value), &value);
    }
  }

  std::string Text(std::string_view key) const {
    const auto pair = std::ranges::find(pairs_, key, &Pair::first);
    return pair == pairs_.end() ? "" : pair->second;
  }
  std::optional<int64_t> Number(std::string_view key) const {
    return Text(key).empty() ? std::nullopt : std::optional<int64_t>(std::stoll(Text(key)));
  }
  std::vector<std::string> Texts(std::string_view key) const {
    return absl::StrSplit(Text(key), ',', absl::SkipEmpty());
  }
  template <typename T>
  std::vector<T> Numbers(std::string_view key) const {
    std::vector<T> numbers;
    for (const std::string& text : Texts(key)) numbers.push_back(static_cast<T>(std::stod(text)));
    return numbers;
  }
  absl::Duration Milliseconds(std::string_view key, absl::Duration usual) const {
    return Number(key) ? absl::Milliseconds(*Number(key)) : usual;
  }
  // The arguments whose keys begin with a colon.
  std::vector<Scalar> Scalars() const {
    std::vector<Scalar> scalars;
    for (const auto& [key, value] : pairs_) {
      if (!key.starts_with(':')) continue;
      scalars.emplace_back(std::string_view(key).substr(1), std::strtod(value.c_str(), nullptr));
    }
    return scalars;
  }
  // Sets the variables whose keys begin with a dollar sign, in place of those of the last call.
  void SetEnvironment() const {
    static std::vector<std::string> names;
    for (const std::string& name : std::exchange(names, {})) unsetenv(name.c_str());
    for (const auto& [key, value] : pairs_) {
      if (key.starts_with('$')) setenv(names.emplace_back(key, 1).c_str(), value.c_str(), 1);
    }
  }
  std::string FileBytes() const {
    std::string bytes;
    std::ifstream file(Text("file"), std::ios::binary | std::ios::ate);
    bytes.resize(file.tellg());
    file.seekg(0).read(bytes.data(), std::ssize(bytes));
    return bytes;
  }

 private:
  using Pair = std::pair<std::string, std::string>;
  std::vector<Pair> pairs_;
};

RunOptions OptionsFrom(const Arguments& given) {
  RunOptions options = {
      .server = given.Text("server"),
      .token = given.Text("token"),
      .config = Json::ParseObject(given.Text("config")).value_or(Json::Members()),
      .tags = given.Texts("tags"),
      .rank = given.Number("rank"),
      .world_size = given.Number("world_size"),
      .attempt_id = given.Text("attempt_id"),
      .resume_step = given.Number("resume_step"),
      .side_job = given.Number("side_job").has_value(),
      .spool_dir = given.Text("spool_dir"),
      .max_memory_bytes = given.Number("max_memory_bytes"),
      .max_spool_bytes = given.Number("max_spool_bytes"),
      .system_interval = given.Milliseconds("system_ms", absl::InfiniteDuration()),
      .close_timeout = given.Milliseconds("close_ms", absl::Minutes(1)),
  };
  if (const auto bytes = given.Number("max_raw_tensor_bytes"))
    options.max_raw_tensor_bytes = *bytes;
  return options;
}

// Logs `rows` rows from step `first`. Each holds the step under NAME, NAME/1, NAME/2 and so on.
// With `elements`, each is followed by a tensor NAME/tensor of so many copies of the step.
void LogRows(Run& run, const std::string& name, const Arguments& given) {
  std::vector<std::string> names = {name};
  while (std::ssize(names) < given.Number("width").value_or(1)) {
    names.push_back(absl::StrCat(name, "/", names.size()));
  }
  const int64_t first = given.Number("first").value_or(0), end = first + *given.Number("rows");
  const absl::Duration pause = absl::Microseconds(given.Number("pause_us").value_or(0));
  const int64_t elements = given.Number("elements").value_or(0);
  std::vector<Scalar> row;
  for (int64_t step = first; step < end; ++step) {
    row.clear();
    for (const std::string& each : names) row.emplace_back(each, step);
    run.Log(row, {.step = step});
    if (elements > 0) {
      const std::vector<double> tensor(elements, static_cast<double>(step));
      run.LogTensor(name + "/tensor", tensor, {elements}, {.step = step});
    }
    absl::SleepFor(pause);
  }
}

void LogFromThreads(Run& run, const Arguments& given) {
  std::vector<std::jthread> threads;
  threads.reserve(*given.Number("threads"));
  for (int i = 0; i < given.Number("threads"); ++i) {
    threads.emplace_back([&, i] { LogRows(run, absl::StrCat("thread", i), given); });
  }
}

[[noreturn]] void BeChild(Run& run, int index, const Arguments& given) {
  close(STDIN_FILENO);
  LogRows(run, absl::StrCat("child", index), given);
  const std::string ending = given.Text("ending");
  if (ending == "close") _exit(run.Close(absl::Minutes(1)).ok() ? 0 : 1);
  if (ending == "exit") std::exit(0);
  while (ending == "stop" && !run.should_stop()) absl::SleepFor(absl::Milliseconds(5));
  if (ending == "sigterm") std::raise(SIGTERM);
  if (ending == "linger") absl::SleepFor(absl::Minutes(1));
  if (ending == "query") {
    _exit(absl::IsFailedPrecondition(Client::Create()->Runs().status()) ? 0 : 1);
  }
  if (ending == "reopen") {
    Run::Open(given.Text("run"), OptionsFrom(given))->Log({{"reopened", 1}});
  }
  _exit(0);
}

// Forks while another thread logs "busy". Answers with the number of its rows and the children's
// exit statuses, or their process ids if they linger.
std::string Fork(Run& run, const Arguments& given) {
  std::atomic<int64_t> busy_rows = 0;
  std::vector<int> children;
  {
    const std::jthread busy([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++busy_rows) {
        run.Log({{"busy", busy_rows.load()}}, {.step = busy_rows.load()});
      }
    });
    while (busy_rows == 0) std::this_thread::yield();
    for (int i = 0; i < given.Number("children"); ++i) {
      children.push_back(fork());
      if (children.back() == 0) BeChild(run, i, given);
    }
  }
  for (int& child : children) {
    if (given.Text("ending") != "linger") waitpid(child, &child, 0);
  }
  return absl::StrCat(busy_rows.load(), " ", absl::StrJoin(children, " "));
}

void LogTensor(Run& run, const Arguments& given) {
  std::string bytes = given.FileBytes();
  const int64_t first = given.Number("step").value_or(0);
  for (int64_t step = first; step < first + given.Number("repeat").value_or(1); ++step) {
    run.LogTensor(given.Text("name"), static_cast<DType>(*given.Number("dtype")),
                  std::as_bytes(std::span(bytes)), given.Numbers<int64_t>("shape"),
                  {.step = step,
                   .epoch = given.Number("epoch"),
                   .valid_rows = given.Number("valid_rows"),
                   .mask = given.Numbers<bool>("mask"),
                   .role = TensorRole::kGradient});
  }
  std::ranges::fill(bytes, '\x7f');  // What was logged must not change.
}

void LogCtc(Run& run, const Arguments& given) {
  const std::string bytes = given.FileBytes();
  const std::vector<std::string> references = given.Texts("references");
  CtcOptions options = {.step = given.Number("step"),
                        .layout = {.lengths = given.Numbers<int64_t>("lengths")}};
  if (const auto rows = given.Number("valid_rows")) options.layout.mask = RowMask::FirstRows(*rows);
  run.LogCtc(given.Text("name"),
             *TensorView::Create(DType::kFloat32, given.Numbers<int64_t>("shape"),
                                 std::as_bytes(std::span(bytes))),
             {references.begin(), references.end()},
             {.kind = v1::EMISSION_KIND_PROBS, .blank = 0, .vocabulary = given.Texts("vocabulary")},
             options);
}

// What the Client reads that no command of `outfeed` prints.
std::string Query(const Arguments& given) {
  const Client client = *Client::Create({.server = given.Text("server")});
  const v1::Points points = client.History(given.Text("run"), given.Text("name")).value();
  std::map<std::string, int> points_by_attempt;
  for (const uint32_t index : points.attempt_indexes()) {
    ++points_by_attempt[points.attempt_ids(index)];
  }
  Json::Members answer(points_by_attempt.begin(), points_by_attempt.end());
  answer.emplace_back("attempts", client.Attempts(given.Text("run")).value().size());
  const auto charts = client.TensorCharts(given.Text("run")).value();
  for (const v1::TensorChart& chart : charts)
    answer.emplace_back(chart.name(), chart.buckets_size());
  return Json::Object(answer).text();
}

[[noreturn]] void LogUntilInterrupted(Run& run) {
  std::cout << "spinning\n" << std::flush;
  while (true) run.Log({{"spin", 1}});
}

// Programs often call exit() from a signal handler. A name that cannot be read raises the signal at
// the worst moment, in the middle of the logging call.
void ExitFromWithinLog(Run& run) {
  // NOLINTNEXTLINE(bugprone-signal-handler)
  std::signal(SIGSEGV, [](int) { std::exit(130); });
  const void* page = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  run.Log({{"x", 50}}, {.step = 50});
  run.Log({{std::string_view(static_cast<const char*>(page), 1), 1}});
}

struct sigaction displaced_action;

void SayHandled(int /*signal*/) {
  constexpr std::string_view kLine = "handled\n";
  if (write(STDOUT_FILENO, kLine.data(), kLine.size()) < 0) _exit(99);
}

// Gives SIGTERM a handler that says "handled", and then does as real ones do.
void InstallHandler(const std::string& then) {
  const std::map<std::string, void (*)(int)> handlers = {
      {"return", SayHandled},
      {"exit", [](int signal) { SayHandled(signal), std::exit(128 + signal); }},
      {"_exit", [](int signal) { SayHandled(signal), _exit(128 + signal); }},
      {"raise",
       [](int signal) { SayHandled(signal), std::signal(signal, SIG_DFL), std::raise(signal); }},
      {"chain",
       [](int signal) {
         if (displaced_action.sa_handler != SIG_DFL) displaced_action.sa_handler(signal);
         SayHandled(signal);
       }},
      {"ignore", SIG_IGN},
  };
  struct sigaction action = {};
  action.sa_handler = handlers.at(then);
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, &displaced_action);
}

// Prints each step once it is logged.
[[noreturn]] void CountUntilInterrupted(Run& run) {
  for (int64_t step = 0;; ++step) {
    run.Log({{"x", step}}, {.step = step});
    std::cout << step << '\n' << std::flush;
    absl::SleepFor(absl::Microseconds(200));
  }
}

[[noreturn]] void Hang() {
  std::cout << "hanging\n" << std::flush;
  while (true) pause();
}

// As a guard of a scope does, or a handler that tidies up.
std::string CloseAroundException(Run& run, const Arguments& given) {
  struct Guard {
    ~Guard() {
      if (run != nullptr) run->Close().IgnoreError();
    }
    Run* run;
  };
  try {
    const Guard guard = {given.Number("unwinding") ? &run : nullptr};
    throw std::runtime_error(given.Text("message"));
  } catch (const std::exception&) {
    return run.Close().ToString();
  }
}

// Destroys a run of its own without closing it.
std::string LogInScope(const Arguments& given) {
  Run::Open(given.Text("run"), OptionsFrom(given))->Log({{"scoped", 1}});
  return "OK";
}

// Closes the run, and goes on with another unless that cannot be opened.
std::string Reopen(Run& run, const Arguments& given) {
  run.Close().IgnoreError();
  given.SetEnvironment();
  absl::StatusOr<Run> next = Run::Open(given.Text("run"), OptionsFrom(given));
  if (!next.ok()) return next.status().ToString();
  run = *std::move(next);
  return "OK";
}

std::string Obey(std::string_view command, const Arguments& given, Run& run) {
  const absl::Duration timeout = given.Milliseconds("ms", absl::Minutes(1));
  if (command == "flush") return run.Flush(timeout).ToString();
  if (command == "close") return run.Close(timeout).ToString();
  if (command == "fail") return run.Fail(given.Text("message"), timeout).ToString();
  if (command == "stop_reason") return run.should_stop() ? run.stop_reason() : "";
  if (command == "rank") return absl::StrCat(run.rank(), "/", run.world_size());
  if (command == "open") return Reopen(run, given);
  if (command == "fork") return Fork(run, given);
  if (command == "query") return Query(given);
  if (command == "exit") std::exit(static_cast<int>(*given.Number("status")));
  if (command == "throw") throw std::runtime_error(given.Text("message"));
  if (command == "spin") LogUntilInterrupted(run);
  if (command == "count") CountUntilInterrupted(run);
  if (command == "hang") Hang();
  if (command == "close_around") return CloseAroundException(run, given);
  if (command == "scope") return LogInScope(given);
  if (command == "exit_in_handler") ExitFromWithinLog(run);
  if (command == "log") {
    LogOptions options = {given.Number("step"), given.Number("epoch"), given.Number("count")};
    if (const auto time = given.Number("time_ms")) options.time = absl::FromUnixMillis(*time);
    run.Log(given.Scalars(), options);
  } else if (command == "rows") {
    LogRows(run, given.Text("name"), given);
  } else if (command == "threads") {
    LogFromThreads(run, given);
  } else if (command == "tensor") {
    LogTensor(run, given);
  } else if (command == "ctc") {
    LogCtc(run, given);
  } else if (command == "predictions") {
    run.LogPredictions(given.Text("name"), given.Numbers<double>("scores"),
                       given.Numbers<bool>("labels"),
                       {.step = given.Number("step"), .valid_rows = given.Number("valid_rows")});
  } else if (command == "config") {
    run.UpdateConfig(*Json::ParseObject(given.Text("json")));
  } else if (command == "handler") {
    InstallHandler(given.Text("then"));
  } else if (command == "rule") {
    run.SetRules({Json::Object(*Json::ParseObject(given.Text("json")))});
  } else {
    return absl::StrCat("unknown command ", command);
  }
  return "OK";
}

int Main(const std::string& name, const Arguments& given) {
  if (!given.Text("handler").empty()) InstallHandler(given.Text("handler"));
  absl::StatusOr<Run> local = Run::Open(name, OptionsFrom(given));
  const auto as_static = [&]() -> absl::StatusOr<Run>& {
    static absl::StatusOr<Run> kept = std::move(local);
    return kept;
  };
  absl::StatusOr<Run>& run = given.Number("static") ? as_static() : local;
  std::cout << run.status() << '\n' << std::flush;
  if (!run.ok()) return 1;
  for (std::string line; std::getline(std::cin, line);) {
    const std::vector<std::string> words = absl::StrSplit(line, '\t');
    const Arguments arguments{std::span(words).subspan(1)};
    if (words[0] == "return") return static_cast<int>(*arguments.Number("status"));
    const std::string answer = Obey(words[0], arguments, *run);
    std::cout << answer << '\n' << std::flush;
  }
  return 0;
}

}  // namespace
}  // namespace outfeed

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const outfeed::Arguments given{std::span(words).subspan(1)};
  if (!given.Number("catch")) return outfeed::Main(words[0], given);
  try {
    return outfeed::Main(words[0], given);
  } catch (const std::exception&) {
    return 3;
  }
}
