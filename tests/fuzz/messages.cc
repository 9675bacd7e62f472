#include "tests/fuzz/messages.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "absl/log/globals.h"
#include "google/protobuf/reflection.h"
#include "utf8_validity.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace outfeed::fuzz {
namespace {

using ::google::protobuf::FieldDescriptor;
using ::google::protobuf::Message;
using ::google::protobuf::Reflection;

// Small, or next to a power of two, of either sign.
uint64_t AnyInteger(Random& random) {
  if (random() % 2 == 0) return random() % 20 - 2;
  constexpr int kEdges[] = {7, 10, 16, 20, 31, 32, 53, 62, 63};
  const int shift = random() % 2 == 0 ? kEdges[random() % std::size(kEdges)] : random() % 64;
  const uint64_t near = (uint64_t{1} << shift) + random() % 3 - 1;
  return random() % 4 == 0 ? -near : near;
}

template <typename Float>
Float AnyFloat(Random& random) {
  using Limits = std::numeric_limits<Float>;
  const Float anywhere = std::ldexp(Float{1.5}, random() % (2 * Limits::max_exponent) -
                                                    static_cast<uint64_t>(Limits::max_exponent));
  const Float choices[] = {0,
                           0.5,
                           1,
                           static_cast<Float>(random() % 100),
                           anywhere,
                           Limits::denorm_min(),
                           Limits::max(),
                           Limits::infinity(),
                           Limits::quiet_NaN()};
  return choices[random() % std::size(choices)] * (random() % 3 == 0 ? -1 : 1);
}

std::string ChangedText(std::string text, const FieldDescriptor& field) {
  const size_t size = text.size();
  text.resize(size + 32);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
  if (field.type() == FieldDescriptor::TYPE_STRING) {
    text.resize(utf8_range::SpanStructurallyValid(text));
  }
  return text;
}

// Of a repeated field, the element at `index`, which may be one past the last.
template <typename Value, typename Setter>
void Put(Message& message, const FieldDescriptor& field, int index, Value value, Setter set) {
  const Reflection& reflection = *message.GetReflection();
  if (!field.is_repeated()) return (reflection.*set)(&message, &field, value);
  const auto values = reflection.GetMutableRepeatedFieldRef<Value>(&message, &field);
  index < values.size() ? values.Set(index, value) : values.Add(value);
}

void MutateField(Message& message, const FieldDescriptor& field, Random& random) {
  const Reflection& reflection = *message.GetReflection();
  const int size = field.is_repeated() ? reflection.FieldSize(message, &field) : 0;
  if (random() % 16 == 0) {
    return size > 0 ? reflection.RemoveLast(&message, &field)
                    : reflection.ClearField(&message, &field);
  }
  // Most changes keep a list's length, since others often have to match it.
  const int index = size == 0 || random() % 8 == 0 ? size : random() % size;
  const uint64_t integer = AnyInteger(random);
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return Put<int32_t>(message, field, index, integer, &Reflection::SetInt32);
    case FieldDescriptor::CPPTYPE_INT64:
      return Put<int64_t>(message, field, index, integer, &Reflection::SetInt64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return Put<uint32_t>(message, field, index, integer, &Reflection::SetUInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return Put(message, field, index, integer, &Reflection::SetUInt64);
    case FieldDescriptor::CPPTYPE_ENUM:
      return Put<int32_t>(message, field, index, integer, &Reflection::SetEnumValue);
    case FieldDescriptor::CPPTYPE_BOOL:
      return Put(message, field, index, integer % 2 == 0, &Reflection::SetBool);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return Put(message, field, index, AnyFloat<float>(random), &Reflection::SetFloat);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return Put(message, field, index, AnyFloat<double>(random), &Reflection::SetDouble);
    case FieldDescriptor::CPPTYPE_STRING: {
      if (!field.is_repeated()) {
        return reflection.SetString(&message, &field,
                                    ChangedText(reflection.GetString(message, &field), field));
      }
      if (index == size) reflection.AddString(&message, &field, "");
      return reflection.SetRepeatedString(
          &message, &field, index,
          ChangedText(reflection.GetRepeatedString(message, &field, index), field));
    }
    case FieldDescriptor::CPPTYPE_MESSAGE: {
      if (!field.is_repeated()) return Mutate(*reflection.MutableMessage(&message, &field), random);
      if (index == size) {
        Message& added = *reflection.AddMessage(&message, &field);
        if (size > 0) added.CopyFrom(reflection.GetRepeatedMessage(message, &field, size - 1));
      }
      return Mutate(*reflection.MutableRepeatedMessage(&message, &field, index), random);
    }
  }
}

}  // namespace

void Mutate(Message& message, Random& random) {
  const auto& type = *message.GetDescriptor();
  if (type.field_count() == 0) return;
  std::vector<const FieldDescriptor*> present;
  message.GetReflection()->ListFields(message, &present);
  const bool any = present.empty() || random() % 3 == 0;
  MutateField(
      message,
      any ? *type.field(random() % type.field_count()) : *present[random() % present.size()],
      random);
}

}  // namespace outfeed::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned int seed) {
  // Protobuf would log each string that is not UTF-8.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  outfeed::fuzz::Random random(seed);
  if (random() % 2 == 0) {
    const std::string mutated =
        outfeed::fuzz::Mutated({reinterpret_cast<const char*>(data), size}, random);
    if (mutated.size() <= max_size) return std::ranges::copy(mutated, data).out - data;
  }
  return LLVMFuzzerMutate(data, size, max_size);
}
