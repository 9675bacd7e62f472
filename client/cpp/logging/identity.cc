#include "client/cpp/logging/identity.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "client/cpp/base/environment.h"
#include "client/cpp/base/process.h"
#include "formats/text/quote.h"
#include "formats/text/utf8.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr size_t kMaxRunNameBytes = 512;
constexpr size_t kMaxLaunchIdBytes = 256;
constexpr uint32_t kMaxRank = (1 << 20) - 1;

struct Place {
  uint32_t rank = 0;
  // 0 if unknown.
  uint32_t world_size = 0;
  std::optional<uint32_t> local_rank;
  bool is_alone_on_host = false;
};

// The innermost launcher comes first: torchrun under SLURM inherits SLURM's variables.
Place PlaceFromLauncher(Warner& warner) {
  const auto number = [&warner](const char* name, const char* other_name = nullptr) {
    const std::optional<uint32_t> found = NumberVariable(name, warner);
    return found || other_name == nullptr ? found : NumberVariable(other_name, warner);
  };
  if (const auto rank = number("RANK")) {
    return {*rank, number("WORLD_SIZE").value_or(0), number("LOCAL_RANK"),
            number("LOCAL_WORLD_SIZE", "LOCAL_SIZE") == 1U};
  }
  if (const auto node = number("NODE_RANK")) {  // Lightning sets no RANK.
    const auto local = number("LOCAL_RANK"), size = number("WORLD_SIZE"),
               per_node = number("LOCAL_WORLD_SIZE");
    if (local && size && (per_node || *node == 0)) {
      return {*node * per_node.value_or(0) + *local, *size, local, per_node == 1U};
    }
  }
  if (const auto rank = number("OMPI_COMM_WORLD_RANK")) {
    return {*rank, number("OMPI_COMM_WORLD_SIZE").value_or(0), number("OMPI_COMM_WORLD_LOCAL_RANK"),
            number("OMPI_COMM_WORLD_LOCAL_SIZE") == 1U};
  }
  if (const auto rank = number("PMI_RANK")) {
    return {*rank, number("PMI_SIZE").value_or(0), number("MPI_LOCALRANKID", "SLURM_LOCALID"),
            number("MPI_LOCALNRANKS") == 1U};
  }
  if (const auto rank = number("SLURM_PROCID")) {
    const uint32_t size = number("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS").value_or(0);
    return {*rank, size, number("SLURM_LOCALID"), number("SLURM_STEP_NUM_NODES") == size};
  }
  return {};
}

uint64_t ProcessNonce() {
  static const uint64_t drawn = [] {
    std::random_device random;
    return std::uniform_int_distribution<uint64_t>()(random);
  }();
  // A forked process that opens a run of its own is another process.
  return (drawn + 2 * static_cast<uint64_t>(getpid())) | 1;
}

// It must be the same on all ranks, so the first launcher that applies decides, even if it has
// none.
std::string LaunchId(Warner& warner) {
  std::string id(EnvironmentVariable("TORCHELASTIC_RUN_ID"));
  if (id.empty() || id == "none") {
    // Under mpirun only the far nodes have a SLURM step.
    if (NumberVariable("OMPI_COMM_WORLD_RANK", warner) || NumberVariable("PMI_RANK", warner)) {
      return ToUtf8(EnvironmentVariable("PMIX_NAMESPACE"), kMaxLaunchIdBytes);
    }
    const std::string_view job = EnvironmentVariable("SLURM_JOB_ID");
    const std::string_view step = EnvironmentVariable("SLURM_STEP_ID");
    // A single task, or an interactive shell, may launch the job many times in one step.
    if (job.empty() || step.empty() ||
        NumberVariable("SLURM_STEP_NUM_TASKS", warner).value_or(0) <= 1 ||
        !EnvironmentVariable("SLURM_PTY_PORT").empty()) {
      return "";
    }
    id = absl::StrCat("slurm-", job, "-", step);
  }
  const uint32_t requeues = NumberVariable("SLURM_RESTART_COUNT", warner).value_or(0);
  if (requeues > 0) absl::StrAppend(&id, "-requeue", requeues);
  return ToUtf8(id, kMaxLaunchIdBytes);
}

absl::Status SetRank(const RunOptions& options, Warner& warner, v1::Writer& writer) {
  if (options.rank > kMaxRank) {
    return absl::InvalidArgumentError(
        absl::StrCat("rank ", *options.rank, " is past the limit of ", kMaxRank));
  }
  const Place place = PlaceFromLauncher(warner);
  writer.set_rank(options.rank.value_or(place.rank));
  writer.set_world_size(options.world_size.value_or(place.world_size));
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
  if (options.attempt_id.empty()) writer.set_process_nonce(ProcessNonce());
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

std::optional<uint32_t> RankOnSharedHost(const v1::Writer& writer) {
  if (writer.rank() == 0 && writer.world_size() <= 1) return std::nullopt;
  Warner silent([](std::string_view /*said before*/) {});
  const Place place = PlaceFromLauncher(silent);
  if (place.rank != writer.rank() || place.world_size != writer.world_size()) return writer.rank();
  if (place.is_alone_on_host) return std::nullopt;
  return place.local_rank.value_or(writer.rank());
}

}  // namespace outfeed
