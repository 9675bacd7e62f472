// The commands that show what the watchdog found, and set its rules.

#include <cerrno>
#include <fstream>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/run_parameters.h"
#include "client/cli/output/table.h"
#include "client/cli/output/terminal.h"
#include "client/cpp/reading/client.h"
#include "formats/text/quote.h"
#include "tensor/dtype.h"
#include "tensor/tensor_view.h"

namespace outfeed::cli {
namespace {

using Texts = google::protobuf::RepeatedPtrField<std::string>;

Cell YesOrNo(bool yes) { return Cell::Of(yes ? "yes" : "no", yes); }
Json JsonOf(const Texts& texts) { return Json::Array({texts.begin(), texts.end()}); }

Json JsonOf(const google::protobuf::RepeatedPtrField<v1::Sample>& samples) {
  std::vector<Json> all;
  all.reserve(samples.size());
  for (const v1::Sample& sample : samples) {
    all.push_back(
        Json::Object({{"step", Cell(sample.step()).ToJson()}, {"value", sample.value()}}));
  }
  return Json::Array(all);
}

Json JsonOf(const v1::Evidence& evidence) {
  return Json::Object({{"measure", evidence.measure()},
                       {"value", evidence.value()},
                       {"limit", evidence.has_limit() ? Json(evidence.limit()) : Json()},
                       {"baseline", evidence.has_baseline() ? Json(evidence.baseline()) : Json()},
                       {"lead_up", JsonOf(evidence.lead_up())},
                       {"ranks", Json::Array({evidence.ranks().begin(), evidence.ranks().end()})}});
}

Json JsonOf(const v1::SourceLine& line) {
  return Json::Object({{"file", line.file()},
                       {"line", line.line()},
                       {"function", line.function()},
                       {"text", line.text()}});
}

Json JsonOf(const v1::Cause& cause) {
  if (cause.kind().empty()) return {};
  std::vector<Json> stack;
  stack.reserve(cause.stack_size());
  for (const v1::SourceLine& frame : cause.stack()) stack.push_back(JsonOf(frame));
  return Json::Object({{"kind", cause.kind()},
                       {"summary", cause.summary()},
                       {"evidence", JsonOf(cause.evidence())},
                       {"fix", cause.fix()},
                       {"source", cause.has_source() ? JsonOf(cause.source()) : Json()},
                       {"operation", cause.operation()},
                       {"stack", Json::Array(stack)}});
}

class AlertsCommand : public Command {
  Usage Describe() override {
    return {
        .name = "alerts",
        .summary = "List the watchdog's alerts for a run",
        .parameters = {RunArgument(run_),
                       Option("--attempt", "ID", "Only this attempt's", Into(attempt_))},
        .notes = "With --json each alert comes with its evidence and its cause.",
        .examples = {"outfeed alerts speech/baseline"},
    };
  }

  absl::Status Execute(const Context& context) override {
    OUTFEED_ASSIGN_OR_RETURN(const auto alerts, context.client.Alerts(run_, attempt_));
    Table table({{"number", ""},
                 {"time_ms", "Raised (UTC)"},
                 {"attempt_id", "Attempt"},
                 {"rule", "Rule"},
                 {"", "State"},
                 {"name", ""},
                 {"step", ""},
                 {"rank", ""},
                 {"stopped", ""},
                 {"resolved_time_ms", ""},
                 {"message", "Message"},
                 {"evidence", ""},
                 {"cause", ""},
                 {"symptom_of", ""}},
                context.json);
    for (const v1::Alert& alert : alerts) {
      const bool over = alert.resolved_time_ms() != 0;
      table.Add({alert.number(), Cell::Time(alert.time_ms()), UnlessEmpty(alert.attempt_id()),
                 alert.rule(), alert.stopped() ? "stop" : (over ? "over" : "open"), alert.name(),
                 alert.step(), alert.rank(), YesOrNo(alert.stopped()),
                 over ? Cell::Time(alert.resolved_time_ms()) : Cell(), alert.message(),
                 Cell::Of("", JsonOf(alert.evidence())), Cell::Of("", JsonOf(alert.cause())),
                 alert.symptom_of()});
    }
    table.Finish("there are no alerts");
    return absl::OkStatus();
  }

  std::string run_;
  std::string attempt_;
};

class WhyCommand : public Command {
  Usage Describe() override {
    return {
        .name = "why",
        .summary = "Say what went wrong, and what to change",
        .parameters = {RunArgument(run_),
                       Option("--attempt", "ID", "This attempt, not the latest", Into(attempt_))},
        .notes =
            "It leads with the likeliest cause of the gravest fault, and says so if that is not "
            "known.",
        .examples = {"outfeed why speech/baseline"},
    };
  }

  absl::Status Execute(const Context& context) override {
    OUTFEED_ASSIGN_OR_RETURN(const v1::GetWhyResponse why, context.client.Why(run_, attempt_));
    if (context.json) {
      PrintLine(why.has_origin() || why.has_cause() ? ToJson(why).text() : Json().text());
      return absl::OkStatus();
    }
    for (const std::string_view line : absl::StrSplit(why.message(), '\n'))
      PrintLine(Printable(line));
    return absl::OkStatus();
  }

  static Json ToJson(const v1::GetWhyResponse& why) {
    v1::NonFiniteValue origin = why.origin();
    if (!why.has_origin()) origin.set_value(std::numeric_limits<double>::quiet_NaN());
    if (!why.has_origin() && !why.incident().empty()) {
      origin.set_name(why.incident(0).name());
      origin.set_step(why.incident(0).step());
      origin.set_rank(why.incident(0).rank());
    }
    std::vector<Json> spread;
    spread.reserve(why.spread_size());
    for (const v1::NonFiniteValue& tensor : why.spread()) spread.emplace_back(tensor.name());
    return Json::Object(
        {{"name", origin.name()},
         {"step", Cell(origin.step()).ToJson()},
         {"rank", origin.rank()},
         {"message", why.message()},
         {"phase",
          why.has_origin() ? WordFor(v1::Phase_Name(origin.phase()), "PHASE_") : "unknown"},
         {"value", origin.value()},
         {"attempt_id", UnlessEmpty(why.attempt_id()).ToJson()},
         {"lead_up", JsonOf(why.lead_up())},
         {"spread", Json::Array(spread)},
         {"cause", JsonOf(why.cause())}});
  }

  std::string run_;
  std::string attempt_;
};

class RulesCommand : public Command {
  Usage Describe() override {
    const std::vector<std::string> actions = {"alert", "stop", "off"};
    const Setter set_action =
        OneOf(actions, [this, actions](size_t index) { rule_.set_action(actions[index]); });
    return {
        .name = "rules",
        .summary = "List the watchdog's rules, or change one for a run",
        .parameters =
            {
                RunArgument(run_).Optional(),
                Argument("RULE", "The rule to change, threshold to add one, or '*'", Into(name_))
                    .Optional(),
                Option("--action", "alert|stop|off", "What it does", set_action),
                Option("--name", "PATTERN", "Series that it judges", Into(names_)).Repeated(),
                Option("--exclude", "PATTERN", "Series that it leaves alone", Into(exclude_))
                    .Repeated(),
                Option("--limit", "X", "How far a value must go", Into(limit_)),
                Option("--patience", "N", "For how many points in a row", Into(patience_)),
                Option("--seconds", "X", "For how long, for the rules on silence", Into(seconds_)),
                Option("--above", "X", "A threshold's upper bound", Into(above_)),
                Option("--below", "X", "A threshold's lower bound", Into(below_)),
                Option("--statistic", "mean|std|min|max|abs_max|zero_fraction",
                       "Makes a threshold judge tensors", Into(*rule_.mutable_statistic())),
                Option("--loss-name", "PATTERN", "Scalars that are losses", Into(loss_names_))
                    .Repeated(),
                Flag("--reset", "Drop the run's own rules first", reset_),
            },
        .notes = "Without a run, it lists the server's rules.",
        .examples = {"outfeed rules speech/baseline",
                     "outfeed rules speech/baseline divergence --action stop",
                     "outfeed rules speech/baseline threshold --name eval/wer --above 0.9",
                     "outfeed rules speech/baseline --reset"},
    };
  }

  absl::Status Execute(const Context& context) override {
    rule_.mutable_names()->Add(names_.begin(), names_.end());
    rule_.mutable_exclude()->Add(exclude_.begin(), exclude_.end());
    if (limit_) rule_.set_limit(*limit_);
    if (patience_) rule_.set_patience(*patience_);
    if (seconds_) rule_.set_seconds(*seconds_);
    if (above_) rule_.set_above(*above_);
    if (below_) rule_.set_below(*below_);
    if (name_.empty() != (rule_.ByteSizeLong() == 0)) {
      return UsageError("to change a rule, give the run, the rule and a setting such as --action");
    }
    v1::RuleSet change;
    rule_.set_rule(name_);
    if (!name_.empty()) *change.add_rules() = rule_;
    change.mutable_loss_names()->Add(loss_names_.begin(), loss_names_.end());
    if (reset_ || change.ByteSizeLong() > 0) {
      if (run_.empty()) return UsageError("give a run; the server's own rules are in its config");
      OUTFEED_RETURN_IF_ERROR(context.client.SetRules(
          run_, change, reset_ ? RuleChange::kReplace : RuleChange::kMerge));
    }
    OUTFEED_ASSIGN_OR_RETURN(const v1::GetRulesResponse rules, context.client.Rules(run_));
    Print(rules.effective(), context.json);
    return absl::OkStatus();
  }

  static void Print(const v1::RuleSet& rules, bool json) {
    Table table({{"rule", "Rule"}, {"action", "Action"}, {"", "Settings"}}, /*json=*/false);
    std::vector<Json> objects;
    for (const v1::Rule& rule : rules.rules()) {
      Json::Members members;
      if (!rule.names().empty()) members.emplace_back("names", JsonOf(rule.names()));
      if (!rule.exclude().empty()) members.emplace_back("exclude", JsonOf(rule.exclude()));
      if (!rule.statistic().empty()) members.emplace_back("statistic", rule.statistic());
      if (rule.has_above()) members.emplace_back("above", rule.above());
      if (rule.has_below()) members.emplace_back("below", rule.below());
      if (rule.has_limit()) members.emplace_back("limit", rule.limit());
      if (rule.has_patience()) members.emplace_back("patience", rule.patience());
      if (rule.has_seconds()) members.emplace_back("seconds", rule.seconds());
      table.Add({rule.rule(), rule.action(),
                 absl::StrJoin(members, ", ", [](std::string* out, const auto& member) {
                   absl::StrAppend(out, member.first, " ", member.second.text());
                 })});
      members.insert(members.begin(), {{"rule", rule.rule()}, {"action", rule.action()}});
      objects.push_back(Json::Object(members));
    }
    const Json losses = JsonOf(rules.loss_names());
    if (json) {
      return PrintLine(
          Json::Object({{"rules", Json::Array(objects)}, {"loss_names", losses}}).text());
    }
    table.Finish();
    if (!rules.loss_names().empty()) PrintLine(Printable("Losses: " + losses.text()));
  }

  std::string run_;
  std::string name_;
  v1::Rule rule_;
  std::vector<std::string> names_;
  std::vector<std::string> exclude_;
  std::vector<std::string> loss_names_;
  std::optional<double> limit_;
  std::optional<uint32_t> patience_;
  std::optional<double> seconds_;
  std::optional<double> above_;
  std::optional<double> below_;
  bool reset_ = false;
};

class TensorsCommand : public Command {
  Usage Describe() override {
    return {
        .name = "tensors",
        .summary = "List the raw tensors that the server has kept, or save one as .npy",
        .parameters = {RunArgument(run_),
                       Argument("NAME", "Only this tensor", Into(name_)).Optional(),
                       Option("--step", "S", "Only at this step", Into(step_)),
                       Option("--rank", "R", "Only of this rank", Into(rank_)),
                       Option("-o,--output", "FILE", "Save the first of them", IntoPath(output_))},
        .notes =
            "Offenders come first, and then the latest. With --output alone, it saves the tensor\n"
            "that `outfeed why` names. bfloat16 and float8 are saved as float32.",
        .examples = {"outfeed tensors speech/baseline",
                     "outfeed tensors speech/baseline --output offender.npy",
                     "outfeed tensors speech/baseline fc1/output --step 4311 --output before.npy"},
    };
  }

  absl::Status Execute(const Context& context) override {
    std::optional<std::string> origin;
    if (!output_.empty() && name_.empty() && !step_ && !rank_) {
      OUTFEED_ASSIGN_OR_RETURN(const v1::GetWhyResponse why, context.client.Why(run_));
      origin = why.raw_tensor_id();
    }
    OUTFEED_ASSIGN_OR_RETURN(auto tensors, context.client.RawTensors(run_));
    std::erase_if(tensors, [&](const v1::RawTensor& tensor) {
      return (!name_.empty() && tensor.name() != name_) || (step_ && tensor.step() != *step_) ||
             (rank_ && tensor.rank() != *rank_) || (origin && tensor.id() != *origin);
    });
    if (!output_.empty()) {
      if (tensors.empty()) {
        return absl::NotFoundError(
            absl::StrCat("no ", origin ? "offending" : "such",
                         " tensor is kept; without --output, this lists those that are"));
      }
      tensors.resize(1);
      OUTFEED_RETURN_IF_ERROR(Save(context.client, tensors.front()));
    }
    Table table({{"id", ""},
                 {"name", "Tensor"},
                 {"step", "Step"},
                 {"rank", "Rank"},
                 {"attempt_id", "Attempt"},
                 {"dtype", "Dtype"},
                 {"shape", "Shape"},
                 {"offending", "Offending"}},
                context.json);
    for (const v1::RawTensor& tensor : tensors) {
      const absl::StatusOr<DType> dtype = DTypeFromNumber(tensor.dtype());
      table.Add({tensor.id(), tensor.name(), tensor.step(), tensor.rank(),
                 UnlessEmpty(tensor.attempt_id()), dtype.ok() ? DTypeName(*dtype) : "unknown",
                 Cell::Of(ShapeText(tensor.shape()),
                          Json::Array({tensor.shape().begin(), tensor.shape().end()})),
                 YesOrNo(tensor.offending())});
    }
    table.Finish("no raw tensors are kept");
    return absl::OkStatus();
  }

  absl::Status Save(const Client& client, const v1::RawTensor& tensor) const {
    OUTFEED_ASSIGN_OR_RETURN(const std::string npy, client.RawTensorAsNpy(run_, tensor.id()));
    std::ofstream file(output_, std::ios::binary);
    file << npy;
    file.close();
    return file.good() ? absl::OkStatus() : absl::ErrnoToStatus(errno, "writing " + output_);
  }

  std::string run_;
  std::string name_;
  std::optional<int64_t> step_;
  std::optional<uint32_t> rank_;
  std::string output_;
};

}  // namespace

std::unique_ptr<Command> MakeAlertsCommand() { return std::make_unique<AlertsCommand>(); }
std::unique_ptr<Command> MakeWhyCommand() { return std::make_unique<WhyCommand>(); }
std::unique_ptr<Command> MakeRulesCommand() { return std::make_unique<RulesCommand>(); }
std::unique_ptr<Command> MakeTensorsCommand() { return std::make_unique<TensorsCommand>(); }

}  // namespace outfeed::cli
