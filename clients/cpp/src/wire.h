// Protobuf's wire format. Engines often carry a protobuf of their own, which a second one would clash with.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "envbridge needs a little-endian machine"
#endif

namespace envbridge::detail {

inline std::string_view as_bytes(const void* data, std::size_t size) { return {static_cast<const char*>(data), size}; }

template <class T>
std::string_view as_bytes(const std::vector<T>& values) {
  return as_bytes(values.data(), values.size() * sizeof(T));
}

class WireWriter {
 public:
  /// Whatever is written while this lives goes inside a field: a message, or packed numbers.
  class Nested {
   public:
    Nested(WireWriter& writer, int field);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested();

   private:
    WireWriter& writer_;
    std::size_t start_;
  };

  void varint(int field, std::uint64_t value);
  void zigzag(int field, std::int64_t value);
  void real(int field, double value);
  void bytes(int field, std::string_view value);
  /// The start of a field whose bytes the caller sends.
  void bytes_header(int field, std::size_t size);
  template <class Range>
  void packed(int field, const Range& values) {
    const Nested list(*this, field);
    for (const auto value : values) raw_varint(static_cast<std::uint64_t>(value));
  }
  void raw_varint(std::uint64_t value);

  std::string data;
};

/// Steps through a message's fields, so that those nobody asks for are skipped. Bad bytes end it, with a fault.
class WireReader {
 public:
  WireReader(std::string_view message, std::string& fault) : rest_(message), fault_(&fault) {}

  bool next();
  int field() const { return field_; }
  std::uint64_t varint();
  std::int64_t zigzag();
  double real();
  std::string_view bytes();
  WireReader message() { return {bytes(), *fault_}; }
  /// A repeated field's numbers, which may come packed or one at a time.
  std::vector<std::uint64_t> varints();
  std::string& fault() const { return *fault_; }

 private:
  std::uint64_t take_varint();
  std::string_view take(std::uint64_t size);
  bool expect(bool is_sound);

  std::string_view rest_, bytes_;
  std::string* fault_;
  std::uint64_t varint_ = 0;
  int field_ = 0, type_ = 0;
};

std::int64_t from_zigzag(std::uint64_t value);

}  // namespace envbridge::detail
