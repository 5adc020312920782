#include "tick.h"

#include <algorithm>

#include "schema.h"

#ifdef ENVBRIDGE_WITH_ZLIB
#include <zlib.h>
#endif

namespace envbridge::detail {

void Attachment::clear(Span<char> lent) {
  memory_ = lent.empty() ? Span<char>(own_) : lent;
  size_ = 0;
}

std::size_t Attachment::allocate(std::size_t size) {
  constexpr std::size_t kAlignment = 8;
  const std::size_t offset = (size_ + kAlignment - 1) / kAlignment * kAlignment;
  if (offset + size > memory_.size()) {
    std::vector<char> larger(offset + size + (offset + size) / 2);
    std::copy_n(memory_.data(), size_, larger.data());
    own_ = std::move(larger);
    memory_ = own_;
  }
  std::fill(at(size_), at(offset), '\0');
  size_ = offset + size;
  return offset;
}

Tick::Event::Event(Tick& tick, int kind) : event_(tick.events, schema::tick::kEvents), kind_(tick.events, kind) {}

void Tick::clear(Span<char> lent) {
  events.data.clear();
  attachment.clear(lent);
  held_rows.clear();
  elapsed = 0;
}

Extent Tick::attach(std::string_view bytes) {
  const std::size_t offset = attachment.allocate(bytes.size());
  std::copy(bytes.begin(), bytes.end(), attachment.at(offset));
  return {offset, bytes.size()};
}

void Tick::write_column(int field, Dtype dtype, std::size_t rows, const Shape& shape, Extent extent,
                        const std::vector<std::string>& texts) {
  const WireWriter::Nested tensor(events, field);
  events.varint(schema::tensor::kDtype, static_cast<std::uint64_t>(dtype));
  events.varint(schema::tensor::kShape, rows);
  for (const std::uint32_t length : shape) events.varint(schema::tensor::kShape, length);
  for (const std::string& text : texts) events.bytes(schema::tensor::kTexts, text);
  if (extent.size == 0) return;
  events.varint(schema::tensor::kOffset, extent.offset);
  events.varint(schema::tensor::kLength, extent.size);
  if (extent.is_compressed) events.varint(schema::tensor::kCompressed, 1);
}

#ifdef ENVBRIDGE_WITH_ZLIB

bool can_compress() { return true; }

Extent Tick::attach_image(std::string_view bytes) {
  const std::size_t offset = attachment.allocate(bytes.size());
  auto size = static_cast<uLongf>(bytes.size());
  const bool is_smaller = compress2(reinterpret_cast<Bytef*>(attachment.at(offset)), &size,
                                    reinterpret_cast<const Bytef*>(bytes.data()), size, Z_BEST_SPEED) == Z_OK;
  attachment.cut_to(offset + (is_smaller ? size : 0));
  return is_smaller ? Extent{offset, size, true} : attach(bytes);
}

#else

bool can_compress() { return false; }

Extent Tick::attach_image(std::string_view bytes) { return attach(bytes); }

#endif

}  // namespace envbridge::detail
