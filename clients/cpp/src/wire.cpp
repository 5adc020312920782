#include "wire.h"

#include <cstring>

#include "text.h"

namespace envbridge::detail {
namespace {

constexpr int kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5;

std::uint64_t tag(int field, int type) { return static_cast<std::uint64_t>(field) * 8 + static_cast<unsigned>(type); }

}  // namespace

WireWriter::Nested::Nested(WireWriter& writer, int field) : writer_(writer) {
  writer.bytes_header(field, 0);
  start_ = writer.data.size();
}

WireWriter::Nested::~Nested() {
  WireWriter length;
  length.raw_varint(writer_.data.size() - start_);
  writer_.data.replace(start_ - 1, 1, length.data);
}

void WireWriter::raw_varint(std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) data.push_back(static_cast<char>(value | 0x80));
  data.push_back(static_cast<char>(value));
}

void WireWriter::varint(int field, std::uint64_t value) {
  raw_varint(tag(field, kVarint));
  raw_varint(value);
}

void WireWriter::zigzag(int field, std::int64_t value) {
  const std::uint64_t doubled = static_cast<std::uint64_t>(value) << 1;
  varint(field, value < 0 ? ~doubled : doubled);
}

void WireWriter::real(int field, double value) {
  raw_varint(tag(field, kFixed64));
  data += as_bytes(&value, sizeof value);
}

void WireWriter::bytes_header(int field, std::size_t size) {
  raw_varint(tag(field, kDelimited));
  raw_varint(size);
}

void WireWriter::bytes(int field, std::string_view value) {
  bytes_header(field, value.size());
  data += value;
}

bool WireReader::next() {
  if (rest_.empty() || !fault_->empty()) return false;
  const std::uint64_t key = take_varint();
  if (!expect(key >= 8 && key <= UINT32_MAX)) return false;
  field_ = static_cast<int>(key / 8);
  type_ = static_cast<int>(key % 8);
  if (type_ == kVarint) {
    varint_ = take_varint();
  } else if (type_ == kDelimited) {
    bytes_ = take(take_varint());
  } else if (expect(type_ == kFixed64 || type_ == kFixed32)) {
    bytes_ = take(type_ == kFixed64 ? 8 : 4);
  }
  return fault_->empty();
}

std::uint64_t WireReader::varint() { return expect(type_ == kVarint) ? varint_ : 0; }

std::int64_t WireReader::zigzag() { return from_zigzag(varint()); }

double WireReader::real() {
  double value = 0;
  if (expect(type_ == kFixed64)) std::memcpy(&value, bytes_.data(), sizeof value);
  return value;
}

std::string_view WireReader::bytes() { return expect(type_ == kDelimited) ? bytes_ : std::string_view(); }

std::vector<std::uint64_t> WireReader::varints() {
  if (type_ == kVarint) return {varint_};
  std::vector<std::uint64_t> values;
  for (WireReader list = message(); !list.rest_.empty();) values.push_back(list.take_varint());
  return values;
}

std::uint64_t WireReader::take_varint() {
  std::uint64_t value = 0;
  for (int shift = 0; expect(shift < 64 && !rest_.empty()); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return 0;
}

std::string_view WireReader::take(std::uint64_t size) {
  if (!expect(size <= rest_.size())) return {};
  const std::string_view taken = rest_.substr(0, static_cast<std::size_t>(size));
  rest_.remove_prefix(taken.size());
  return taken;
}

bool WireReader::expect(bool is_sound) {
  if (!is_sound) {
    blame(*fault_, {"its bytes are not a protobuf message"});
    rest_ = {};
  }
  return is_sound;
}

std::int64_t from_zigzag(std::uint64_t value) {
  return static_cast<std::int64_t>((value & 1) != 0 ? ~(value >> 1) : value >> 1);
}

}  // namespace envbridge::detail
