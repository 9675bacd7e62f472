#include <memory>
#include <utility>

#include "server/ingest/ingest_session.h"
#include "server/ingest/unary_ingest.h"
#include "server/services/services.h"

namespace outfeed {

void AddIngestMethods(const ServiceParts& parts, MethodTable& table) {
  table
      .AddStream<v1::IngestRequest>([&parts](std::shared_ptr<Stream> stream) {
        return StartIngestSession(parts.streams, std::move(stream));
      })
      .OnOwnProjects(Role::kWrite);
  const auto unary = std::make_shared<UnaryIngest>(parts.streams.ingest);
  table
      .AddUnary<v1::WriteRequest, v1::WriteResponse>(
          parts.write_pool,
          [unary](const Call& call, const auto& request, auto& response) {
            return unary->Write(call, request, response);
          })
      .OnRuns(Role::kWrite, {"hello.writer.run"});
  table
      .AddUnary<v1::LogRequest, v1::LogResponse>(
          parts.write_pool, [unary](const Call& call, const auto& request,
                                    auto& response) { return unary->Log(call, request, response); })
      .OnRuns(Role::kWrite);
}

}  // namespace outfeed
