#include "dtype.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <optional>

#include "text.h"

namespace envbridge::detail {
namespace {

struct Traits {
  const char* name;
  std::size_t size;
  std::int64_t low;
  std::uint64_t high;
};

constexpr std::array<Traits, 14> kTraits{{
    {"no dtype", 0, 0, 0},
    {"float32", 4, 0, 0},
    {"float64", 8, 0, 0},
    {"float16", 2, 0, 0},
    {"int8", 1, INT8_MIN, INT8_MAX},
    {"int16", 2, INT16_MIN, INT16_MAX},
    {"int32", 4, INT32_MIN, INT32_MAX},
    {"int64", 8, INT64_MIN, INT64_MAX},
    {"uint8", 1, 0, UINT8_MAX},
    {"uint16", 2, 0, UINT16_MAX},
    {"uint32", 4, 0, UINT32_MAX},
    {"uint64", 8, 0, UINT64_MAX},
    {"bool", 1, 0, 1},
    {"text", 0, 0, 0},
}};

const Traits& traits(Dtype dtype) { return kTraits[is_known(dtype) ? static_cast<std::size_t>(dtype) : 0]; }

template <class T>
T load(const char* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <class T>
void store(T value, void* target) {
  std::memcpy(target, &value, sizeof value);
}

double from_half(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? HUGE_VAL : std::nan("");
  return bits >= 0x8000 ? -size : size;
}

std::uint16_t to_half(double value) {
  if (std::isnan(value)) return 0x7E00;
  const double size = std::min(std::fabs(value), 65536.0);
  const int exponent = std::max(std::ilogb(std::max(size, 1e-9)), -14);
  const int bits = (exponent + 14) * 1024 + static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent)));
  return static_cast<std::uint16_t>(bits + (std::signbit(value) ? 0x8000 : 0));
}

/// An integer of any dtype, in two's complement.
struct Whole {
  std::uint64_t bits;
  bool is_negative;
};

Whole load_integer(Dtype dtype, const char* source) {
  const Traits& type = traits(dtype);
  const bool is_negative = type.low < 0 && load<std::int8_t>(source + type.size - 1) < 0;
  std::uint64_t bits = is_negative ? UINT64_MAX : 0;
  std::memcpy(&bits, source, type.size);
  return {bits, is_negative};
}

double load_real(Dtype dtype, const char* source) {
  if (dtype == Dtype::kFloat32) return load<float>(source);
  if (dtype == Dtype::kFloat64) return load<double>(source);
  if (dtype == Dtype::kFloat16) return from_half(load<std::uint16_t>(source));
  const Whole whole = load_integer(dtype, source);
  return whole.is_negative ? static_cast<double>(static_cast<std::int64_t>(whole.bits))
                           : static_cast<double>(whole.bits);
}

std::optional<Whole> exactly(double value) {
  if (!(value == std::trunc(value) && value >= -0x1p63 && value < 0x1p64)) return std::nullopt;
  if (value < 0) return Whole{static_cast<std::uint64_t>(static_cast<std::int64_t>(value)), true};
  return Whole{static_cast<std::uint64_t>(value), false};
}

void store_real(double value, Dtype dtype, void* target) {
  if (dtype == Dtype::kFloat32) store(static_cast<float>(value), target);
  if (dtype == Dtype::kFloat64) store(value, target);
  if (dtype == Dtype::kFloat16) store(to_half(value), target);
}

bool store_integer(std::optional<Whole> whole, const Traits& type, void* target) {
  if (!whole) return false;
  std::memcpy(target, &whole->bits, type.size);
  return whole->is_negative ? static_cast<std::int64_t>(whole->bits) >= type.low : whole->bits <= type.high;
}

bool convert_one(Dtype from, const char* source, Dtype to, char* target) {
  if (is_floating(to)) {
    store_real(load_real(from, source), to, target);
    return true;
  }
  const auto whole = is_floating(from) ? exactly(load_real(from, source)) : load_integer(from, source);
  return store_integer(whole, traits(to), target);
}

}  // namespace

bool is_known(Dtype dtype) { return dtype >= Dtype::kFloat32 && dtype <= Dtype::kText; }

bool is_floating(Dtype dtype) { return dtype <= Dtype::kFloat16; }

std::size_t item_size(Dtype dtype) { return traits(dtype).size; }

const char* dtype_name(Dtype dtype) { return traits(dtype).name; }

std::uint64_t element_count(const Shape& shape) {
  std::uint64_t count = 1;
  for (const std::uint32_t length : shape) count = std::min(count * length, std::uint64_t{1} << 32);
  return count;
}

std::string shape_text(const Shape& shape) {
  std::string lengths;
  for (const std::uint32_t length : shape) lengths += join({lengths.empty() ? "" : ", ", length});
  return join({"[", lengths, "]"});
}

bool convert(Dtype from, const void* source, Dtype to, void* target, std::size_t count) {
  const auto* in = static_cast<const char*>(source);
  auto* out = static_cast<char*>(target);
  const std::size_t in_size = item_size(from), out_size = item_size(to);
  if (from == to) {
    std::copy_n(in, count * in_size, out);
  } else if (from == Dtype::kFloat64 && to == Dtype::kFloat32) {
    for (std::size_t i = 0; i < count; ++i) store(static_cast<float>(load<double>(in + 8 * i)), out + 4 * i);
  } else {
    for (std::size_t i = 0; i < count; ++i) {
      if (!convert_one(from, in + i * in_size, to, out + i * out_size)) return false;
    }
  }
  return true;
}

void store_bound(double bound, Dtype dtype, void* target) {
  const Traits& type = traits(dtype);
  if (is_floating(dtype)) {
    store_real(bound, dtype, target);
  } else if (!store_integer(exactly(std::round(bound)), type, target)) {
    store_integer(bound < 0 ? Whole{static_cast<std::uint64_t>(type.low), true} : Whole{type.high, false}, type,
                  target);
  }
}

}  // namespace envbridge::detail
