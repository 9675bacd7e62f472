#include "client/cpp/identity.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cpp/endpoint.h"
#include "client/cpp/text.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kMaxRunNameBytes = 512;
constexpr size_t kMaxLaunchIdBytes = 256;

struct RankVariables {
  const char* rank;
  const char* world_size;
  const char* other_world_size = nullptr;
};

// The innermost launcher comes first: torchrun under SLURM inherits SLURM's variables.
constexpr RankVariables kLaunchers[] = {
    {"RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"},
};

std::optional<uint32_t> NumberVariable(const char* name, Warner& warner) {
  const std::string_view text = name == nullptr ? "" : EnvironmentVariable(name);
  if (text.empty()) return std::nullopt;
  if (uint32_t number = 0; absl::SimpleAtoi(text, &number)) return number;
  warner.Once(name,
              absl::StrCat(name, " is ", Quoted(text), ", not a whole number; it is ignored"));
  return std::nullopt;
}

std::string_view TorchrunId() {
  const std::string_view id = EnvironmentVariable("TORCHELASTIC_RUN_ID");
  return id == "none" ? "" : id;
}

uint64_t ProcessNonce() {
  static const uint64_t nonce = [] {
    std::random_device random;
    return std::uniform_int_distribution<uint64_t>(1)(random);
  }();
  return nonce;
}

std::string LaunchId(Warner& warner) {
  std::string id(TorchrunId());
  const std::string_view job = EnvironmentVariable("SLURM_JOB_ID");
  const std::string_view step = EnvironmentVariable("SLURM_STEP_ID");
  // A single task, or an interactive shell, may launch the job many times in one step.
  if (id.empty() && !job.empty() && !step.empty() &&
      NumberVariable("SLURM_STEP_NUM_TASKS", warner) > 1U &&
      EnvironmentVariable("SLURM_PTY_PORT").empty()) {
    id = absl::StrCat("slurm-", job, "-", step);
  }
  if (id.empty()) return id;
  const uint32_t requeues = NumberVariable("SLURM_RESTART_COUNT", warner).value_or(0);
  if (requeues > 0) absl::StrAppend(&id, "-requeue", requeues);
  return ToUtf8(id, kMaxLaunchIdBytes);
}

absl::Status SetRank(const RunOptions& options, Warner& warner, v1::Writer& writer) {
  std::optional<uint32_t> rank, world_size;
  for (const RankVariables& variables : kLaunchers) {
    rank = NumberVariable(variables.rank, warner);
    if (!rank) continue;
    world_size = NumberVariable(variables.world_size, warner);
    if (!world_size) world_size = NumberVariable(variables.other_world_size, warner);
    break;
  }
  writer.set_rank(options.rank.value_or(rank.value_or(0)));
  writer.set_world_size(options.world_size.value_or(world_size.value_or(0)));
  if (writer.world_size() == 0 || writer.rank() < writer.world_size()) return absl::OkStatus();
  const std::string problem =
      absl::StrCat("rank ", writer.rank(), " does not fit a world size of ", writer.world_size());
  if (options.world_size) return absl::InvalidArgumentError(problem);
  warner.Once("world size", problem + ", which is therefore ignored");
  writer.clear_world_size();
  return absl::OkStatus();
}

absl::Status CheckLabel(std::string_view what, std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes && IsUtf8(text) && std::ranges::none_of(text, absl::ascii_iscntrl)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(what, " ", Quoted(text),
                                                 " must be UTF-8 text of at most ", max_bytes,
                                                 " bytes, without control characters"));
}

void DescribeProcess(v1::Writer& writer) {
  // Not a seeded generator, whose state a forked child would share with its siblings.
  std::random_device random;
  writer.set_id(absl::StrFormat("%08x%08x%08x%08x", random(), random(), random(), random()));
  writer.set_start_time_us(absl::ToUnixMicros(absl::Now()));
  writer.set_host(HostName());
  writer.set_pid(getpid());
}

}  // namespace

absl::StatusOr<v1::Writer> DescribeWriter(std::string_view run, const RunOptions& options,
                                          Warner& warner) {
  const size_t slash = run.find('/');
  if (slash == std::string_view::npos || slash == 0 || slash + 1 == run.size()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the run name ", Quoted(run), " must have the form project/name, as in speech/baseline"));
  }
  OUTFEED_RETURN_IF_ERROR(CheckLabel("the run name", run, kMaxRunNameBytes));
  OUTFEED_RETURN_IF_ERROR(CheckLabel("the attempt id", options.attempt_id, kMaxLaunchIdBytes));
  v1::Writer writer;
  DescribeProcess(writer);
  writer.set_run(run);
  writer.set_kind(options.side_job ? v1::WRITER_KIND_SIDE_JOB : v1::WRITER_KIND_RANK);
  OUTFEED_RETURN_IF_ERROR(SetRank(options, warner, writer));
  if (options.side_job) return writer;
  writer.set_launch_id(options.attempt_id.empty() ? LaunchId(warner) : options.attempt_id);
  if (!writer.launch_id().empty()) {
    writer.set_restart_count(NumberVariable("TORCHELASTIC_RESTART_COUNT", warner).value_or(0));
  }
  if (options.attempt_id.empty() && !TorchrunId().empty()) writer.set_process_nonce(ProcessNonce());
  if (options.resume_step) writer.set_resume_step(*options.resume_step);
  return writer;
}

v1::Writer DescribeChild(const v1::Writer& parent) {
  v1::Writer child = parent;
  DescribeProcess(child);
  if (parent.kind() != v1::WRITER_KIND_SIDE_JOB) child.set_kind(v1::WRITER_KIND_CHILD);
  if (parent.parent_id().empty()) {
    child.set_parent_id(parent.id());
    child.set_parent_start_time_us(parent.start_time_us());
  }
  return child;
}

std::string HostName() {
  char name[256] = {};
  gethostname(name, sizeof name - 1);
  return ToUtf8(name);
}

}  // namespace outfeed
