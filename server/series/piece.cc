#include "server/series/piece.h"

namespace outfeed {

std::string EncodePieces(std::span<const Piece> pieces) {
  std::string out;
  Box previous = kOrigin;
  for (const Piece& piece : pieces) {
    out += static_cast<char>(piece.form);
    out += static_cast<char>(piece.level);
    piece.extent.Encode(previous, out);
    previous = piece.extent;
    PutSized(piece.total, out);
    PutSized(piece.grid, out);
    if (piece.form == Piece::Form::kLoose) {
      PutSized(piece.loose, out);
    } else {
      piece.blob.commit.Encode(out);
      PutVarint(piece.blob.index, out);
    }
  }
  return out;
}

absl::Status DecodePieces(std::string_view bytes, std::vector<Piece>& pieces) {
  ByteReader in(bytes);
  Box previous = kOrigin;
  while (!in.done()) {
    Piece& piece = pieces.emplace_back();
    piece.form = static_cast<Piece::Form>(in.Fixed<uint8_t>());
    if (piece.form > Piece::Form::kNode) in.Fail();
    piece.level = in.Fixed<uint8_t>();
    piece.extent = Extent::Decode(previous, in);
    previous = piece.extent;
    piece.total = in.Sized();
    piece.grid = in.Sized();
    if (piece.form == Piece::Form::kLoose) {
      piece.loose = in.Sized();
    } else {
      piece.blob = {CommitId::Decode(in), static_cast<uint32_t>(in.Varint())};
    }
  }
  return in.ok() ? absl::OkStatus() : Damaged("a list of chunks");
}

}  // namespace outfeed
