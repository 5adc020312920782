#include "column_filler.h"

#include <algorithm>

#include "dtype.h"
#include "schema.h"
#include "text.h"

namespace envbridge {

void Writer::append(std::string_view key, Dtype dtype, const void* values, std::size_t count) {
  filler_.append(key, dtype, values, count);
}

void* Writer::claim(std::string_view key, Dtype dtype, std::size_t count) { return filler_.claim(key, dtype, count); }

void Writer::write_text(std::string_view key, std::string_view text) { filler_.append_text(key, text); }

void Writer::end_list(std::string_view key) { filler_.end_list(key); }

namespace detail {

ColumnFiller::ColumnFiller(const Layout& layout, std::size_t rows, Tick& tick, std::string& fault)
    : layout_(layout), rows_(rows), tick_(tick), fault_(fault), columns_(layout.leaves.size()) {
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const std::size_t size = rows * layout.leaves[i].row_bytes();
    columns_[i].extent = {tick.attachment.allocate(size), size};
  }
}

std::size_t ColumnFiller::find(std::string_view key) {
  const std::size_t index = layout_.find(key, fault_);
  for (const EntityLeaves& list : layout_.lists) {
    if (list.length != index) continue;
    blame(fault_, {layout_.describe(layout_.leaves[index]), " is counted by the SDK; write only the items"});
    return columns_.size();
  }
  return index;
}

/// Counts the values even if they do not fit, so that the error can say how many there were.
char* ColumnFiller::advance(std::size_t leaf, std::size_t count) {
  Filling& column = columns_[leaf];
  const std::size_t start = column.count;
  column.count += count;
  if (column.count > rows_ * layout_.leaves[leaf].size) return nullptr;
  return tick_.attachment.at(column.extent.offset + start * item_size(layout_.leaves[leaf].dtype));
}

bool ColumnFiller::has_type(const Leaf& leaf, Dtype given, bool may_convert) {
  if (leaf.dtype == given || (may_convert && leaf.dtype != Dtype::kText)) return true;
  blame(fault_, {layout_.describe(leaf), " is ", dtype_name(leaf.dtype), ", but was written as ", dtype_name(given)});
  return false;
}

void ColumnFiller::append(std::string_view key, Dtype dtype, const void* values, std::size_t count) {
  const std::size_t index = find(key);
  if (index == columns_.size() || !has_type(layout_.leaves[index], dtype, true)) return;
  const Leaf& leaf = layout_.leaves[index];
  char* target = advance(index, count);
  if (target != nullptr && !convert(dtype, values, leaf.dtype, target, count)) {
    blame(fault_, {layout_.describe(leaf), " was given a value that ", dtype_name(leaf.dtype), " cannot hold"});
  }
}

void ColumnFiller::append_text(std::string_view key, std::string_view text) {
  const std::size_t index = find(key);
  if (index == columns_.size() || !has_type(layout_.leaves[index], Dtype::kText, false)) return;
  columns_[index].texts.emplace_back(text);
  ++columns_[index].count;
}

void* ColumnFiller::claim(std::string_view key, Dtype dtype, std::size_t count) {
  const std::size_t index = find(key);
  if (index < columns_.size() && has_type(layout_.leaves[index], dtype, false)) {
    if (char* target = advance(index, count)) return target;
  }
  return spare_.emplace_back(count * item_size(dtype)).data();
}

void ColumnFiller::end_list(std::string_view key) {
  for (const EntityLeaves& list : layout_.lists) {
    if (key_of(list.pointer) == key) return end_list(list);
  }
  blame(fault_, {layout_.name, " has no list of entities at '", key, "'"});
}

/// Counts the items of the list's next row, and pads it.
void ColumnFiller::end_list(const EntityLeaves& list) {
  const std::size_t row = columns_[list.length].count;
  std::size_t length = 0;
  for (std::size_t i = list.first; i < list.length && fault_.empty(); ++i) {
    const Leaf& leaf = layout_.leaves[i];
    const std::size_t item_values = leaf.size / list.max_length;
    const std::size_t written = columns_[i].count - row * leaf.size;
    if (i == list.first) length = (written + item_values - 1) / item_values;
    if (length > list.max_length) {
      blame(fault_, {layout_.describe(list.pointer), " was given ", length, " entities, and its max_length is ",
                     list.max_length});
    } else if (written != length * item_values) {
      blame(fault_, {layout_.describe(leaf), " takes ", item_values, " values for each of ", length,
                     " entities, but was given ", written});
    }
    for (std::size_t item = length; item < list.max_length; ++item) {
      if (char* target = advance(i, item_values)) std::copy(leaf.padding.begin(), leaf.padding.end(), target);
    }
  }
  if (char* target = advance(list.length, 1)) store_bound(static_cast<double>(length), Dtype::kInt64, target);
}

void ColumnFiller::end_row(const char* owner, std::int64_t id) {
  for (const EntityLeaves& list : layout_.lists) {
    if (columns_[list.length].count == rows_ended_) end_list(list);
  }
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const Leaf& leaf = layout_.leaves[i];
    const std::size_t written = columns_[i].count - rows_ended_ * leaf.size;
    if (written == leaf.size || !fault_.empty()) continue;
    blame(fault_, {layout_.describe(leaf), " takes ", leaf.size, " values, but ", owner, " ", id, " wrote ", written});
  }
  ++rows_ended_;
}

void ColumnFiller::compress_images() {
  const std::size_t start = columns_.front().extent.offset;
  const std::string plain(tick_.attachment.bytes().substr(start));
  tick_.attachment.cut_to(start);
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    Extent& extent = columns_[i].extent;
    const std::string_view bytes = std::string_view(plain).substr(extent.offset - start, extent.size);
    const bool is_image = layout_.leaves[i].dtype == Dtype::kUint8 && layout_.leaves[i].shape.size() >= 2;
    extent = is_image ? tick_.attach_image(bytes) : tick_.attach(bytes);
  }
}

void ColumnFiller::require_full() {
  for (const EntityLeaves& list : layout_.lists) {
    if (columns_[list.length].count == rows_) continue;
    blame(fault_, {layout_.describe(list.pointer), " needs end_list after each of its ", rows_,
                   " rows, but the batch called it ", columns_[list.length].count, " times"});
  }
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const Leaf& leaf = layout_.leaves[i];
    if (columns_[i].count == rows_ * leaf.size) continue;
    blame(fault_, {layout_.describe(leaf), " takes ", rows_, " rows of ", leaf.size, " values, but the batch wrote ",
                   columns_[i].count, " values"});
  }
}

void ColumnFiller::rewind() {
  rows_ended_ = 0;
  spare_.clear();
  for (Filling& column : columns_) column = {column.extent, 0, {}};
}

const char* ColumnFiller::row_of(std::string_view pointer, std::size_t row) const {
  const std::size_t index = layout_.index_of(pointer);
  return tick_.attachment.at(columns_[index].extent.offset + row * layout_.leaves[index].row_bytes());
}

void ColumnFiller::finish(int field) {
  require_full();
  if (tick_.compresses && !columns_.empty()) compress_images();
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const Leaf& leaf = layout_.leaves[i];
    const WireWriter::Nested column(tick_.events, field);
    tick_.events.bytes(schema::column::kKey, leaf.pointer);
    tick_.write_column(schema::column::kTensor, leaf.dtype, rows_, leaf.shape, columns_[i].extent, columns_[i].texts);
  }
}

}  // namespace detail
}  // namespace envbridge
