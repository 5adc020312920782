// Plain data: parameters, reset options, info and pictures.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "envbridge/span.h"

namespace envbridge {

/// The type of an array's elements. The numbers are the protocol's.
enum class Dtype : std::uint8_t {
  kFloat32 = 1,
  kFloat64 = 2,
  kFloat16 = 3,
  kInt8 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kUint8 = 8,
  kUint16 = 9,
  kUint32 = 10,
  kUint64 = 11,
  kBool = 12,
  kText = 13,
};

/// An IEEE 754 half, which C++17 has no type for.
struct Float16 {
  std::uint16_t bits;
};

template <class T>
constexpr Dtype dtype_of() {
  static_assert((std::is_arithmetic_v<T> || std::is_same_v<T, Float16>)&&sizeof(T) <= 8, "T must be a number or bool");
  if constexpr (std::is_same_v<T, bool>) {
    return Dtype::kBool;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr Dtype kNarrowest = std::is_signed_v<T> ? Dtype::kInt8 : Dtype::kUint8;
    return static_cast<Dtype>(static_cast<std::size_t>(kNarrowest) + (sizeof(T) == 8 ? 3 : sizeof(T) / 2));
  } else {
    return sizeof(T) == 2 ? Dtype::kFloat16 : sizeof(T) == 4 ? Dtype::kFloat32 : Dtype::kFloat64;
  }
}

using Shape = std::vector<std::uint32_t>;

/// An array in row-major order.
struct Tensor {
  Dtype dtype = Dtype::kFloat32;
  Shape shape;
  std::vector<std::uint8_t> bytes;
  /// In place of `bytes`, for Dtype::kText.
  std::vector<std::string> texts;

  /// A copy of as many values as the shape holds.
  template <class T>
  static Tensor of(const T* values, Shape shape) {
    std::size_t size = sizeof(T);
    for (const std::uint32_t length : shape) size *= length;
    const auto* first = reinterpret_cast<const std::uint8_t*>(values);
    return {dtype_of<T>(), std::move(shape), {first, first + size}, {}};
  }

  /// The values, or none if they are not of this type.
  template <class T>
  Span<const T> values() const {
    return {reinterpret_cast<const T*>(bytes.data()), dtype == dtype_of<T>() ? bytes.size() / sizeof(T) : 0};
  }
};

/// Null, a flag, a number, text, a tensor, or a list or map of these. A reader of another kind gives its fallback.
class Value {
 public:
  enum class Kind : std::uint8_t { kNull, kFlag, kInteger, kNumber, kText, kTensor, kList, kMap };
  using Field = std::pair<std::string, Value>;

  Value() = default;
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  Value(T whole) : kind_(std::is_same_v<T, bool> ? Kind::kFlag : Kind::kInteger), integer_(whole) {}
  Value(double real) : kind_(Kind::kNumber), number_(real) {}
  Value(std::string words) : kind_(Kind::kText), text_(std::move(words)) {}
  Value(const char* words) : Value(std::string(words)) {}
  Value(std::string_view words) : Value(std::string(words)) {}
  Value(Tensor array);
  static Value list(std::vector<Value> items);
  static Value map(std::vector<Field> fields);

  Kind kind() const { return kind_; }
  bool is_null() const { return kind_ == Kind::kNull; }
  bool flag(bool fallback = false) const { return kind_ == Kind::kFlag ? integer_ != 0 : fallback; }
  std::int64_t integer(std::int64_t fallback = 0) const { return kind_ == Kind::kInteger ? integer_ : fallback; }
  /// An integer is a number too.
  double number(double fallback = 0) const;
  std::string_view text(std::string_view fallback = {}) const { return kind_ == Kind::kText ? text_ : fallback; }
  const Tensor& tensor() const;
  const std::vector<Value>& items() const;
  const std::vector<Field>& fields() const;
  /// A map's field, or null.
  const Value& operator[](std::string_view name) const;

 private:
  struct Parts;
  Value(Kind kind, Parts parts);
  const Parts& parts() const;

  Kind kind_ = Kind::kNull;
  std::int64_t integer_ = 0;
  double number_ = 0;
  std::string text_;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace envbridge
