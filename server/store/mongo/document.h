// Writing and reading BSON.

#ifndef OUTFEED_SERVER_STORE_MONGO_DOCUMENT_H_
#define OUTFEED_SERVER_STORE_MONGO_DOCUMENT_H_

#include <bson/bson.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace outfeed::mongo {

// Owns something of the driver's, which `destroy` frees.
template <auto destroy>
struct Destroyer {
  void operator()(auto* object) const { destroy(object); }
};
template <typename Object, auto destroy>
using Owned = std::unique_ptr<Object, Destroyer<destroy>>;

// A value to be stored as binary data rather than as text.
struct Binary {
  std::string_view bytes;
};

// Document("find", name, "limit", 1) is {find: name, limit: 1}.
class Document {
 public:
  Document() = default;

  template <typename... Fields>
  explicit Document(const char* name, const Fields&... fields) {
    Add(name, fields...);
  }

  template <typename Value, typename... Fields>
  void Add(const char* name, const Value& value, const Fields&... fields) {
    Append(name, value);
    if constexpr (sizeof...(fields) > 0) Add(fields...);
  }

  template <typename Values>
  static Document List(const Values& values) {
    Document list;
    list.is_list_ = true;
    int index = 0;
    for (const auto& value : values) list.Add(absl::StrCat(index++).c_str(), value);
    return list;
  }

  bson_t* get() const { return bson_.get(); }

 private:
  void Append(const char* name, bool value) { bson_append_bool(get(), name, -1, value); }
  void Append(const char* name, int value) { bson_append_int32(get(), name, -1, value); }
  void Append(const char* name, const char* text) { Append(name, std::string_view(text)); }
  void Append(const char* name, std::string_view text) {
    bson_append_utf8(get(), name, -1, text.empty() ? "" : text.data(), text.size());
  }
  void Append(const char* name, Binary value) {
    const char* bytes = value.bytes.empty() ? "" : value.bytes.data();
    bson_append_binary(get(), name, -1, BSON_SUBTYPE_BINARY,
                       reinterpret_cast<const uint8_t*>(bytes), value.bytes.size());
  }
  void Append(const char* name, const Document& inner) {
    (inner.is_list_ ? bson_append_array : bson_append_document)(get(), name, -1, inner.get());
  }

  Owned<bson_t, bson_destroy> bson_{bson_new()};
  bool is_list_ = false;
};

// The driver counts on the 128-byte alignment of bson_iter_t, which a template such as
// std::optional would drop.
inline bool FindField(const bson_t& document, const char* path, bson_iter_t& field) {
  bson_iter_t top;
  return bson_iter_init(&top, &document) && bson_iter_find_descendant(&top, path, &field);
}

// These take a path such as "writeErrors.0.code", and give nullopt if nothing of their type is
// there. Views last as long as the document.

// Also of a boolean.
inline std::optional<int64_t> NumberOf(const bson_t& document, const char* path) {
  bson_iter_t field;
  if (!FindField(document, path, field)) return {};
  return bson_iter_as_int64(&field);
}

inline std::optional<std::string_view> TextOf(const bson_t& document, const char* path) {
  bson_iter_t field;
  if (!FindField(document, path, field) || !BSON_ITER_HOLDS_UTF8(&field)) return {};
  uint32_t size = 0;
  const char* text = bson_iter_utf8(&field, &size);
  return std::string_view(text, size);
}

inline std::optional<std::string_view> BytesOf(const bson_t& document, const char* path) {
  bson_iter_t field;
  if (!FindField(document, path, field) || !BSON_ITER_HOLDS_BINARY(&field)) return {};
  uint32_t size = 0;
  const uint8_t* bytes = nullptr;
  bson_iter_binary(&field, nullptr, &size, &bytes);
  return std::string_view(reinterpret_cast<const char*>(bytes), size);
}

}  // namespace outfeed::mongo

#endif  // OUTFEED_SERVER_STORE_MONGO_DOCUMENT_H_
