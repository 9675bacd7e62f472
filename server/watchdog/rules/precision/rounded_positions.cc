// Positions, or a table that depends on them, have been rounded to 16 bits.

#include "server/watchdog/rules/events.h"

namespace outfeed::watchdog::rounded_positions {

void OnAudit(const Context& context, const ReportEvent& event, const v1::Audit& audit) {
  if (!audit.has_rounded_table()) return context.Pass(event);
  const v1::RoundedTable& table = audit.rounded_table();
  const std::string_view type = TypeName(table.dtype());
  const std::string name = table.name().empty() ? "A table of positions"
                                                : absl::StrCat("The buffer ", Shown(table.name()));
  context.Suspect(
      event,
      {"distinct values", static_cast<double>(table.distinct()), 0,
       static_cast<double>(table.count())},
      {"rounded_positions",
       absl::StrCat(name, " is in ", type, ", which is too coarse for it."),
       {table.distinct() > 0
            ? absl::StrCat("It has ", Grouped(table.distinct()), " distinct values of ",
                           Grouped(table.count()), ".")
            : absl::StrCat(
                  "It holds frequencies, whose rounding grows with the position, and inputs have ",
                  Counted(table.count(), "position"), ".")},
       "Work it out and keep it in float32, and cast only the result. `model.to(dtype)` casts "
       "buffers too.",
       &table.made_at()});
}

const RuleType kRule = {.name = "rounded_positions",
                        .troubles = kStuck,
                        .tells = Tells::kCause,
                        .patience = 2,
                        .on_audit = OnAudit};

}  // namespace outfeed::watchdog::rounded_positions
