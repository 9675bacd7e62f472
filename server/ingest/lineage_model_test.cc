// Seeded random launches, crashes, relaunches, late ranks, late spools and reopenings under one
// name. The model knows what each job meant to do; the server sees only what the writers send.

#include <algorithm>
#include <atomic>
#include <deque>
#include <limits>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/ingest/writer_connection.h"
#include "server/query/queries.h"
#include "server/runs/config_json.h"
#include "server/runs/run_config.h"
#include "server/runs/run_status.h"
#include "server/runs/stops.h"
#include "server/testing/memory_store.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

constexpr char kName[] = "p/run";

struct Server {
  MemoryStore store;
  std::atomic<int64_t> now_ms = 1'800'000'000'000;
  Catalog catalog{store, [this] { return absl::FromUnixMillis(now_ms); }};
  BlobCache blobs{store, 1 << 20};
  AucCache areas;
  Sealer sealer{blobs, 1};
  WorkPool pool{{"decode"}};
  Reloadable<ctc::DecodeService> decoder{ctc::DecodeService()};
  Evaluator evaluator{store, decoder, pool};
  SeriesLimit limit{store, 100};
  QueryParts query = {catalog, blobs, areas};
  std::unique_ptr<Watchdog> watchdog = Watchdog::Create(query, nullptr, [](const std::string&) {});
};

// A client. While it is offline, it keeps what it would send.
class Writer {
 public:
  Writer(Server& server, const v1::Writer& identity, bool offline) : server_(server) {
    *hello_.mutable_writer() = identity;
    hello_.mutable_writer()->set_run(kName);
    hello_.mutable_writer()->set_start_time_us(1000 * (server.now_ms += 10));
    if (!offline) Connect();
  }

  v1::IngestResponse Connect() {
    connection_.reset();
    const IngestParts parts = {server_.catalog, server_.sealer, server_.evaluator, server_.limit,
                               *server_.watchdog};
    connection_.emplace(
        WriterConnection::Open(parts, Call(), hello_, server_.catalog.Now(), true).value());
    v1::IngestResponse greeting = connection_->greeting();
    for (v1::Batch& batch : std::exchange(spool_, {})) Commit(std::move(batch));
    if (end_.has_value()) End(end_->outcome());
    return greeting;
  }

  void Send(v1::Batch batch) {
    batch.set_number(++batches_);
    connection_.has_value() ? Commit(std::move(batch)) : spool_.push_back(std::move(batch));
  }

  void Log(const std::string& name, int64_t step, double value) {
    v1::Batch batch;
    batch.add_names(name);
    v1::ScalarRows& rows = *batch.mutable_scalars();
    rows.add_steps(step);
    rows.add_times_ms(server_.now_ms += 10);
    rows.add_sizes(1);
    rows.add_name_indexes(0);
    rows.add_values(value);
    Send(std::move(batch));
  }

  void End(v1::Outcome outcome) {
    if (!end_.has_value()) end_.emplace().set_time_us(1000 * (server_.now_ms += 10));
    end_->set_outcome(outcome);
    if (!connection_.has_value()) return;
    EXPECT_OK(connection_->End(*end_));
    connection_.reset();
  }

  void Kill() {
    server_.now_ms += 10;
    connection_->RecorderOfClosing(server_.catalog.Now())();
    connection_.reset();
  }

  const std::string& notices() const { return notices_; }

 private:
  void Commit(v1::Batch batch) {
    ASSERT_OK_AND_ASSIGN(const PreparedBatch prepared, connection_->Prepare(std::move(batch)));
    ASSERT_OK(server_.store.Insert(prepared.entries));
    notices_ += prepared.notice.value_or("");
  }

  Server& server_;
  v1::Hello hello_;
  std::optional<WriterConnection> connection_;
  std::vector<v1::Batch> spool_;
  std::optional<v1::End> end_;
  uint64_t batches_ = 0;
  std::string notices_;
};

// All that a user sees of a run.
struct Seen {
  std::string config = "{}";
  // The step, rank and value of each point of the loss.
  std::multiset<std::tuple<int64_t, uint32_t, double>> loss;
  std::multiset<double> scores;
  std::set<std::string> tags;
  // The config and the number of ranks of each attempt.
  std::vector<std::string> attempts;
  v1::RunState state = v1::RUN_STATE_RUNNING;

  std::string Text() const {
    const auto point = [](std::string* out, const auto& p) {
      absl::StrAppend(out, absl::StrJoin(p, ":"));
    };
    return absl::StrCat(config, " ", v1::RunState_Name(state), " attempts ",
                        absl::StrJoin(attempts, ","), " tags ", absl::StrJoin(tags, ","),
                        " scores ", absl::StrJoin(scores, ","), " loss ",
                        absl::StrJoin(loss, " ", point));
  }
};

class World {
 public:
  explicit World(uint64_t seed) : random_(seed), launcher_(Draw(3)), first_step_(Draw(2)) {}

  void Act() {
    const int action = Draw(10);
    if (action < 4 || runs_.empty()) return Launch();
    if (action < 6) return Reopen();
    for (Run& run : runs_) {
      if (run.ranks.empty()) continue;
      Train(run);
      if (Draw(2) == 0) Finish(run, /*may_be_killed=*/true);
    }
    if (Draw(3) == 0) DeliverSpools();
  }

  void DeliverSpools() {
    std::ranges::shuffle(offline_, random_);
    for (Writer* writer : std::exchange(offline_, {})) writer->Connect();
  }

  void Check() {
    if (!offline_.empty()) return;
    ASSERT_OK_AND_ASSIGN(const auto found, server_.catalog.Find(kName));
    std::multiset<std::string> expected;
    for (const Run& run : runs_) expected.insert(Shown(run).Text());
    std::multiset<std::string> listed;
    for (size_t i = 0; i < found.first.run_count(); ++i) {
      listed.insert(Read(found.first.Run(i).name).Text());
    }
    ASSERT_EQ(listed, expected);
    ASSERT_EQ(Read(kName).Text(), Shown(runs_.back()).Text());
  }

  // A lasting NaN on any rank of a living job stops all its ranks, and no other job.
  void CheckGuards() {
    std::set<const Run*> sick;
    for (Run& run : runs_) {
      if (run.ranks.empty()) continue;
      Writer& rank = *run.ranks[Draw(run.ranks.size())];
      rank.Connect();
      for (int i = 0; i < 20; ++i)
        rank.Log("loss", run.next_step + i, std::numeric_limits<double>::quiet_NaN());
      sick.insert(&run);
      for (const Run& other : runs_) {
        for (Writer* writer : other.ranks) {
          EXPECT_EQ(writer->Connect().has_stop(), sick.contains(&other));
        }
      }
    }
  }

 private:
  struct Run {
    Seen seen;
    // Of its latest attempt, while that lives.
    std::vector<Writer*> ranks;
    int64_t next_step = 0;
    int job = 0;
  };

  int Draw(size_t choices) { return static_cast<int>(random_() % choices); }

  // A launch that died before it trained waits for the next that does, in the run that has the
  // name.
  Seen Shown(const Run& run) const {
    Seen seen = run.seen;
    if (&run != &runs_.back() || untrained_.empty()) return seen;
    seen.attempts.insert(seen.attempts.end(), untrained_.begin(), untrained_.end());
    seen.state = untrained_state_;
    return seen;
  }

  std::vector<Writer*> Open(uint32_t world_size, size_t opening, std::optional<int64_t> resume_step,
                            bool offline) {
    std::vector<uint32_t> order(world_size);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    order.resize(opening);
    std::map<uint32_t, Writer*> ranks;
    for (const uint32_t rank : order) {
      v1::Writer identity;
      identity.set_id(absl::StrCat("writer", writers_.size()));
      identity.set_rank(rank);
      identity.set_world_size(world_size);
      identity.set_process_nonce(writers_.size() + 1);
      if (resume_step.has_value()) identity.set_resume_step(*resume_step);
      if (launcher_ == 1) identity.set_launch_id(absl::StrCat("unique", jobs_));
      if (launcher_ == 2) {
        // The node of rank 0 counts each restart, and the others none.
        identity.set_launch_id("fixed");
        identity.set_restart_count(rank == 0 ? jobs_ : 0);
      }
      Writer& writer = writers_.emplace_back(server_, identity, offline);
      v1::Batch batch;
      v1::ConfigUpdate& update = *batch.add_config_updates();
      update.set_json(absl::StrCat("{\"job\":", jobs_, "}"));
      update.set_time_ms(server_.now_ms);
      writer.Send(std::move(batch));
      ranks[rank] = &writer;
      if (offline) offline_.push_back(&writer);
    }
    std::vector<Writer*> opened;
    opened.reserve(ranks.size());
    for (const auto& [rank, writer] : ranks) opened.push_back(writer);
    return opened;
  }

  void Launch() {
    ++jobs_;
    const bool has_ended = !runs_.empty() && runs_.back().ranks.empty();
    const uint32_t world_size = Draw(4) == 0 ? 1 : 3;
    const bool offline = Draw(5) == 0;
    const auto describe = [&](size_t ranks) {
      return absl::StrCat("{\"job\":", jobs_, "}x", ranks);
    };
    if (has_ended && untrained_.empty() && Draw(3) == 0) {
      // It dies at once, perhaps before all its ranks have opened the run.
      const std::vector<Writer*> ranks =
          Open(world_size, 1 + Draw(world_size), std::nullopt, offline);
      untrained_.push_back(describe(ranks.size()));
      untrained_state_ = End(ranks, offline ? 1 : 1 + Draw(3));
      return;
    }

    const bool resumes = has_ended && Draw(2) == 0;
    if (!resumes) runs_.push_back({.next_step = first_step_});
    Run& run = runs_.back();
    if (resumes) run.next_step = first_step_ + 1 + Draw(run.next_step - first_step_);
    std::erase_if(run.seen.loss,
                  [&](const auto& point) { return std::get<0>(point) >= run.next_step; });
    std::optional<int64_t> resume_step;
    if (Draw(3) == 0) resume_step = resumes ? run.next_step : 0;
    run.ranks = Open(world_size, world_size, resume_step, offline);
    run.job = jobs_;
    run.seen.config = absl::StrCat("{\"job\":", jobs_, "}");
    run.seen.state = v1::RUN_STATE_RUNNING;
    std::ranges::move(std::exchange(untrained_, {}), std::back_inserter(run.seen.attempts));
    run.seen.attempts.push_back(describe(world_size));
    Train(run);
    if (!offline && offline_.empty() && !resume_step.has_value()) {
      EXPECT_EQ(run.ranks[0]->notices().empty(), resumes || runs_.size() == 1);
    }
    if (offline || Draw(3) > 0) Finish(run, /*may_be_killed=*/!offline);
  }

  void Train(Run& run) {
    for (int left = 1 + Draw(3); left > 0; --left, ++run.next_step) {
      for (uint32_t rank = 0; rank < run.ranks.size(); ++rank) {
        run.ranks[rank]->Log("loss", run.next_step, run.job);
        run.seen.loss.emplace(run.next_step, rank, run.job);
      }
    }
  }

  void Finish(Run& run, bool may_be_killed) {
    run.seen.state = End(std::exchange(run.ranks, {}), Draw(may_be_killed ? 4 : 3));
  }

  // A killed job counts as running for a minute more.
  static v1::RunState End(const std::vector<Writer*>& ranks, int how) {
    constexpr v1::Outcome kOutcomes[] = {v1::OUTCOME_FINISHED, v1::OUTCOME_FAILED,
                                         v1::OUTCOME_STOPPED};
    constexpr v1::RunState kStates[] = {v1::RUN_STATE_FINISHED, v1::RUN_STATE_FAILED,
                                        v1::RUN_STATE_STOPPED, v1::RUN_STATE_RUNNING};
    for (Writer* rank : ranks) how == 3 ? rank->Kill() : rank->End(kOutcomes[how]);
    return kStates[how];
  }

  void Reopen() {
    v1::Writer identity;
    identity.set_id(absl::StrCat("writer", writers_.size()));
    identity.set_process_nonce(writers_.size() + 1);
    const bool offline = Draw(5) == 0;
    Writer& writer = writers_.emplace_back(server_, identity, offline);
    if (offline) offline_.push_back(&writer);
    Run& run = runs_.back();
    if (Draw(2) == 0) {
      v1::Batch batch;
      batch.add_tags(*run.seen.tags.insert(absl::StrCat("tag", writers_.size())).first);
      writer.Send(std::move(batch));
    }
    for (int step = Draw(2) * 100, left = Draw(3); left > 0; --left, ++step) {
      writer.Log("test/loss", step, *run.seen.scores.insert(Draw(100)));
    }
    End({&writer}, Draw(offline ? 3 : 4));
  }

  v1::Points History(const std::string& run, const std::string& name) {
    v1::GetHistoryRequest request;
    request.set_run(run);
    request.set_name(name);
    v1::GetHistoryResponse response;
    const absl::Status status = GetHistory(server_.query, Call(), request, response);
    EXPECT_TRUE(status.ok() || absl::IsNotFound(status)) << status;
    return response.points();
  }

  Seen Read(const std::string& name) {
    const RunView run = server_.catalog.View(name).value();
    const RunConfigs configs = ReadConfigs(server_.store, run).value();
    const RunStatus status = StatusOf(run, server_.catalog.Now());
    Seen seen{.config = ConfigJson(configs.run),
              .tags = {configs.run.tags().begin(), configs.run.tags().end()},
              .state = status.state};
    for (size_t i = 0; i < status.attempts.size(); ++i) {
      seen.attempts.push_back(
          absl::StrCat(ConfigJson(configs.attempts[i]), "x", status.attempts[i].ranks_size()));
    }
    const v1::Points loss = History(name, "loss");
    for (int i = 0; i < loss.steps_size(); ++i) {
      seen.loss.emplace(loss.steps(i), loss.ranks(i), loss.values(i));
    }
    const v1::Points scores = History(name, "test/loss");
    seen.scores.insert(scores.values().begin(), scores.values().end());
    return seen;
  }

  Server server_;
  std::mt19937_64 random_;
  // With no launch id, with a new one each time, or with one that never changes.
  const int launcher_;
  const int first_step_;
  int jobs_ = 0;
  std::deque<Writer> writers_;
  std::vector<Writer*> offline_;
  // In the order in which they took the name.
  std::deque<Run> runs_;
  std::vector<std::string> untrained_;
  v1::RunState untrained_state_ = v1::RUN_STATE_RUNNING;
};

TEST(LineageModelTest, EveryRunIsWholeAndEveryLivingJobIsGuarded) {
  for (uint64_t seed = 1; seed <= 300 && !HasFailure(); ++seed) {
    World world(seed);
    for (int action = 0; action < 16 && !HasFailure(); ++action) {
      SCOPED_TRACE(absl::StrCat("seed ", seed, ", action ", action));
      world.Act();
      world.Check();
    }
    SCOPED_TRACE(absl::StrCat("seed ", seed, ", at the end"));
    world.DeliverSpools();
    world.Check();
    world.CheckGuards();
  }
}

}  // namespace
}  // namespace outfeed
