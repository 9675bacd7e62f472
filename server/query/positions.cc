#include "server/query/positions.h"

#include "server/store/bytes.h"

namespace outfeed {

std::string EncodePositions(const RunView& run, const Positions& positions) {
  std::string out = run.id;
  for (const auto& [shard, watermarks] : positions) {
    const size_t slots = run.shards.at(shard).size();
    PutVarint(shard, out);
    PutVarint(slots, out);
    for (size_t slot = 0; slot < slots; ++slot) PutVarint(watermarks[slot], out);
  }
  return out;
}

std::optional<Positions> DecodePositions(const RunView& run, std::string_view bytes) {
  ByteReader in(bytes);
  if (in.Bytes(run.id.size()) != run.id) return std::nullopt;
  Positions positions;
  while (!in.done()) {
    const auto shard = static_cast<uint32_t>(in.Varint());
    const uint64_t slots = in.Varint();
    if (!run.shards.contains(shard) || slots > kSlotsPerShard) return std::nullopt;
    for (size_t slot = 0; slot < slots; ++slot) {
      positions[shard][slot] = in.Varint();
      if (positions[shard][slot] >= kMaxBatchNumber) return std::nullopt;
    }
  }
  if (!in.ok()) return std::nullopt;
  return positions;
}

}  // namespace outfeed
