// Writing and reading the bytes of keys and values.

#ifndef OUTFEED_SERVER_STORE_BYTES_H_
#define OUTFEED_SERVER_STORE_BYTES_H_

#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace outfeed {

static_assert(std::endian::native == std::endian::little);

// A key: a tag, then numbers in big-endian order, so that keys sort as their numbers do.
template <std::unsigned_integral... Numbers>
std::string Key(char tag, Numbers... numbers) {
  std::string key(1, tag);
  [[maybe_unused]] const auto append = [&key](uint64_t number, int bytes) {
    while (bytes-- > 0) key += static_cast<char>(number >> (8 * bytes));
  };
  (append(numbers, sizeof(Numbers)), ...);
  return key;
}

// The difference and the sum of int64 values, wrapping around as their encodings rely on.
inline int64_t WrappingMinus(int64_t a, int64_t b) { return static_cast<uint64_t>(a) - b; }
inline int64_t WrappingPlus(int64_t a, int64_t b) { return static_cast<uint64_t>(a) + b; }

inline void PutVarint(uint64_t number, std::string& out) {
  for (; number >= 0x80; number >>= 7) out += static_cast<char>(number | 0x80);
  out += static_cast<char>(number);
}

inline void PutSigned(int64_t number, std::string& out) {
  PutVarint((static_cast<uint64_t>(number) << 1) ^ static_cast<uint64_t>(number >> 63), out);
}

template <typename T>
  requires std::is_arithmetic_v<T>
void PutFixed(T number, std::string& out) {
  out.append(reinterpret_cast<const char*>(&number), sizeof(T));
}

inline void PutSized(std::string_view bytes, std::string& out) {
  PutVarint(bytes.size(), out);
  out += bytes;
}

inline absl::Status Damaged(std::string_view what) {
  return absl::DataLossError(absl::StrCat("the store is damaged: ", what, " cannot be read"));
}

// Reads what the functions above wrote. Past the end it gives zeros and is no longer ok(), so a
// caller may read several fields and check once.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  bool done() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  void Fail() {
    ok_ = false;
    rest_ = {};
  }

  std::string_view Bytes(uint64_t size) {
    if (size > rest_.size()) Fail();
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(bytes.size());
    return bytes;
  }

  std::string_view Sized() { return Bytes(Varint()); }

  uint64_t Varint() {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      number |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return number;
    }
    Fail();
    return 0;
  }

  int64_t Signed() {
    const uint64_t number = Varint();
    return static_cast<int64_t>((number >> 1) ^ -(number & 1));
  }

  template <typename T>
  T Fixed() {
    T number{};
    const std::string_view bytes = Bytes(sizeof(T));
    if (bytes.size() == sizeof(T)) std::memcpy(&number, bytes.data(), bytes.size());
    return number;
  }

  // A number of a Key.
  template <std::unsigned_integral T>
  T BigEndian() {
    uint64_t number = 0;
    for (const char byte : Bytes(sizeof(T))) number = number << 8 | static_cast<uint8_t>(byte);
    return static_cast<T>(number);
  }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORE_BYTES_H_
