#include <cstring>

#include "formats/logs/event.pb.h"
#include "formats/logs/event_records.h"
#include "formats/logs/event_writer.h"
#include "tests/fuzz/files.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/target.h"

namespace outfeed::fuzz {
namespace {

// The data of each record, whatever its checksums say.
std::vector<std::string> Unframed(std::string_view file) {
  std::vector<std::string> records;
  while (file.size() >= logs::kEventHeaderBytes) {
    uint16_t length = 0;
    std::memcpy(&length, file.data(), sizeof length);
    records.emplace_back(file.substr(logs::kEventHeaderBytes, length));
    file.remove_prefix(std::min(file.size(), logs::kEventHeaderBytes + length + sizeof(uint32_t)));
  }
  return records;
}

std::string Framed(const std::vector<std::string>& records) {
  std::string file;
  for (const std::string& record : records) logs::AppendEventRecord(record, file);
  return file;
}

}  // namespace

std::vector<std::string> Seeds() {
  std::vector<std::string> files;
  for (const char* text : {
           R"(summary { values { tag: "a" simple_value: 0.5 } })",
           R"(summary { values { tag: "h" histogram { min: -1 max: 3 count: 4 sum: 2
              sum_of_squares: 12 limits: [-1, 0, 1, 4] counts: [1, 1, 1, 1] } } })",
           R"(summary { values { tag: "s" metadata { plugin { name: "scalars" } }
              tensor { dtype: 1 floats: 2.5 } } })",
           R"(summary { values { tag: "t" metadata { plugin { name: "histograms" } }
              tensor { dtype: 2 doubles: [0, 1, 3, 1, 2, 5] } } })",
           R"(session_log { status: 1 })",
       }) {
    auto event = FromText<tfevents::Event>(text);
    event.set_step(2);
    event.set_wall_time(1.7e9);
    std::string& file = files.emplace_back();
    logs::AppendFirstEvent(0, file);
    logs::AppendScalarEvent({.step = 3}, "loss", 0.5, file);
    logs::AppendEventRecord(event.SerializeAsString(), file);
  }
  return files;
}

// Few changes would get past the checksums, so it is also tried with those put right.
bool Try(std::string_view input) {
  const std::string repaired = Framed(Unframed(input));
  if (repaired != input) TryLog(repaired, logs::LogFormat::kEvents);
  return TryLog(input, logs::LogFormat::kEvents);
}

std::string Mutated(std::string_view input, Random& random) {
  std::vector<std::string> records = Unframed(input);
  if (records.empty()) records.emplace_back();
  std::string& record = records[random() % records.size()];
  tfevents::Event event;
  if (!event.ParseFromString(record)) event.Clear();
  Mutate(event, random);
  record = event.SerializeAsString();
  return Framed(records);
}

}  // namespace outfeed::fuzz
