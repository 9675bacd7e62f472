#include "formats/logs/event_writer.h"

#include "formats/logs/event.pb.h"
#include "formats/logs/event_records.h"
#include "formats/logs/event_values.h"
#include "google/protobuf/arena.h"

namespace outfeed::logs {
namespace {

template <typename Fill>
void AppendValue(const Stamp& stamp, std::string_view name, std::string& file, Fill fill) {
  alignas(8) char block[1024];
  google::protobuf::Arena arena(block, sizeof(block));
  tfevents::Event& event = *google::protobuf::Arena::Create<tfevents::Event>(&arena);
  event.set_wall_time(stamp.time_ms.value_or(0) / 1e3);
  event.set_step(stamp.step);
  tfevents::Value& value = *event.mutable_summary()->add_values();
  value.set_tag(name);
  fill(value);
  AppendEventRecord(event.SerializeAsString(), file);
}

}  // namespace

void AppendFirstEvent(int64_t time_ms, std::string& file) {
  tfevents::Event event;
  event.set_wall_time(time_ms / 1e3);
  event.set_file_version("brain.Event:2");
  AppendEventRecord(event.SerializeAsString(), file);
}

void AppendScalarEvent(const Stamp& stamp, std::string_view name, double value, std::string& file) {
  AppendValue(stamp, name, file,
              [&](tfevents::Value& out) { out.set_simple_value(static_cast<float>(value)); });
}

void AppendHistogramEvent(const Stamp& stamp, std::string_view name, const TensorSummary& summary,
                          std::string& file) {
  AppendValue(stamp, name, file,
              [&](tfevents::Value& out) { ToHistogram(summary, *out.mutable_histogram()); });
}

}  // namespace outfeed::logs
