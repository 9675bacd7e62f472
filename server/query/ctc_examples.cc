// The worst decodings of an evaluation.

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "decoder/service/evaluation.h"
#include "decoder/text/edit_distance.h"
#include "formats/text/quote.h"
#include "server/query/queries.h"
#include "server/query/scalars.h"

namespace outfeed {
namespace {

void Describe(const storage::WrongRow& row, uint32_t rank, v1::CtcExample& example) {
  example.set_reference(row.reference());
  example.set_hypothesis(row.hypothesis());
  example.set_character_edits(row.counts().character_edits());
  example.set_reference_characters(row.counts().reference_characters());
  example.set_word_edits(row.counts().word_edits());
  example.set_reference_words(row.counts().reference_words());
  example.set_rank(rank);
  example.set_row(row.row());
  example.set_failure(row.failure());
  for (const ctc::Edit& edit :
       ctc::AlignTexts(row.reference(), row.hypothesis(), ctc::TextUnit::kCharacters)) {
    ctc::ToProto(edit, *example.add_character_alignment());
  }
  for (const ctc::Edit& edit :
       ctc::AlignTexts(row.reference(), row.hypothesis(), ctc::TextUnit::kWords)) {
    ctc::ToProto(edit, *example.add_word_alignment());
  }
}

}  // namespace

absl::Status GetCtcExamples(const QueryParts& parts, const Call& call,
                            const v1::GetCtcExamplesRequest& request,
                            v1::GetCtcExamplesResponse& response) {
  OUTFEED_ASSIGN_OR_RETURN(const Scope scope,
                           Scope::Open(parts, call, request.run(), request.selection()));
  OUTFEED_ASSIGN_OR_RETURN(const auto snapshot, ReadSnapshot<ScalarKind>(parts.blobs, scope.run(),
                                                                         NameFilter::Only({})));
  OUTFEED_ASSIGN_OR_RETURN(
      std::vector<Part> all,
      ReadParts(scope.store(), scope.run(), snapshot.reached, std::vector{request.name()}));
  std::erase_if(all, [](const Part& part) { return !part.is_ctc(); });
  if (all.empty()) {
    return absl::NotFoundError(absl::StrCat("the run ", Quoted(request.run()),
                                            " has no CTC evaluation named ", Quoted(request.name()),
                                            "; give the name that log_ctc was given"));
  }
  std::vector<const Part*> chosen = ChosenParts(scope, all);
  response.set_pending_evaluations(std::erase_if(chosen, std::mem_fn(&Part::pending)));
  if (chosen.empty()) return absl::OkStatus();

  const auto step_of = [](const Part* part) { return part->header.step(); };
  response.set_step(step_of(std::ranges::max(chosen, {}, step_of)));
  const size_t limit =
      request.limit() == 0 ? kMaxWorstRows : std::min<size_t>(request.limit(), kMaxWorstRows);
  std::vector<std::pair<storage::WrongRow, uint32_t>> worst;
  for (const Part* part : chosen) {
    if (step_of(part) != response.step()) continue;
    OUTFEED_RETURN_IF_ERROR(call.CheckLive());
    response.set_rows(response.rows() + part->counts->rows());
    OUTFEED_ASSIGN_OR_RETURN(const std::string bytes,
                             ReadDetail(scope.store(), scope.run(), *part));
    OUTFEED_ASSIGN_OR_RETURN(const auto kept, ParseRecord<storage::WorstRows>(bytes));
    for (const storage::WrongRow& row : kept.rows()) worst.emplace_back(row, part->writer->rank);
    std::ranges::stable_sort(worst, std::greater(),
                             [](const auto& row) { return row.first.counts().character_edits(); });
    worst.resize(std::min(worst.size(), limit));
  }
  for (const auto& [row, rank] : worst) Describe(row, rank, *response.add_examples());
  return absl::OkStatus();
}

}  // namespace outfeed
