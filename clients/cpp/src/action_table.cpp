#include "action_table.h"

#include <algorithm>
#include <cmath>

#include "dtype.h"
#include "text.h"

namespace envbridge {
namespace detail {
namespace {

const TensorView* column_of(const ActionBatch& batch, const Leaf& leaf) {
  for (const ActionBatch::Column& column : batch.columns) {
    if (column.pointer == leaf.pointer) return &column.tensor;
  }
  return nullptr;
}

bool has_rows(const TensorView* tensor, const Leaf& leaf, std::uint32_t rows) {
  if (tensor == nullptr || tensor->dtype != leaf.dtype || tensor->shape.empty()) return false;
  const Shape& shape = tensor->shape;
  return shape[0] == rows && std::equal(shape.begin() + 1, shape.end(), leaf.shape.begin(), leaf.shape.end());
}

/// Null if there is none. A box's bounds only describe it.
const char* action_problem(const Leaf& leaf, const char* row) {
  std::vector<double> values(leaf.size);
  convert(leaf.dtype, row, Dtype::kFloat64, values.data(), leaf.size);
  for (std::size_t i = 0; i < leaf.size; ++i) {
    if (std::isnan(values[i])) return "NaN";
    if (leaf.kind == Space::Kind::kMultiBinary && values[i] != 0 && values[i] != 1) return "a flag that is not 0 or 1";
    if (leaf.counts.empty()) continue;
    const double place = values[i] - static_cast<double>(leaf.starts[i]);
    if (place < 0 || place >= static_cast<double>(leaf.counts[i])) return "a choice that it does not have";
  }
  return nullptr;
}

}  // namespace

ActionTable::ActionTable(const Layout& layout, std::string& fault)
    : layout_(layout), fault_(fault), columns_(layout.leaves.size()) {}

bool ActionTable::accepts(const ActionBatch& batch, std::string& problem) const {
  for (const Leaf& leaf : layout_.leaves) {
    if (has_rows(column_of(batch, leaf), leaf, batch.count)) continue;
    blame(problem, {layout_.describe(leaf), " is missing, or is not ", batch.count, " rows of ", dtype_name(leaf.dtype),
                    " ", shape_text(leaf.shape)});
    return false;
  }
  return true;
}

void ActionTable::load(const ActionBatch& batch) {
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const TensorView& tensor = *column_of(batch, layout_.leaves[i]);
    columns_[i].bytes.assign(tensor.bytes.begin(), tensor.bytes.end());
    columns_[i].texts.assign(tensor.texts.begin(), tensor.texts.end());
    if (tensor.dtype != Dtype::kBool) continue;
    for (char& byte : columns_[i].bytes) byte = byte != 0 ? 1 : 0;
  }
}

void ActionTable::load_row(const ColumnFiller& source, std::size_t from, std::size_t to) {
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const Leaf& leaf = layout_.leaves[i];
    if (leaf.dtype == Dtype::kText) {
      columns_[i].texts[to] = source.texts(i)[from];
      continue;
    }
    const char* given = source.row_of(leaf.pointer, from);
    if (const char* problem = action_problem(leaf, given))
      blame(fault_, {layout_.describe(leaf), " was given ", problem});
    std::copy_n(given, leaf.row_bytes(), row_of(leaf, to));
  }
}

char* ActionTable::row_of(const Leaf& leaf, std::size_t row) {
  return columns_[layout_.index_of(leaf.pointer)].bytes.data() + row * leaf.row_bytes();
}

void ActionTable::resize(std::size_t rows) {
  spare_.clear();
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    columns_[i].bytes.resize(rows * layout_.leaves[i].row_bytes());
    if (layout_.leaves[i].dtype == Dtype::kText) columns_[i].texts.resize(rows);
  }
}

void ActionTable::copy_row(const ActionTable& source, std::size_t from, std::size_t to) {
  if (&source == this && from == to) return;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const std::size_t size = layout_.leaves[i].row_bytes();
    std::copy_n(source.columns_[i].bytes.data() + from * size, size, columns_[i].bytes.data() + to * size);
    if (layout_.leaves[i].dtype == Dtype::kText) columns_[i].texts[to] = source.columns_[i].texts[from];
  }
}

void ActionTable::clear_row(std::size_t row) {
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const Leaf& leaf = layout_.leaves[i];
    char* first = columns_[i].bytes.data() + row * leaf.row_bytes();
    std::fill_n(first, leaf.row_bytes(), '\0');
    if (!leaf.counts.empty()) convert(Dtype::kInt64, leaf.starts.data(), leaf.dtype, first, leaf.size);
    if (leaf.dtype == Dtype::kText) columns_[i].texts[row].clear();
  }
}

void ActionTable::write_row(std::size_t row, ColumnFiller& filler) const {
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const Leaf& leaf = layout_.leaves[i];
    if (leaf.dtype == Dtype::kText) {
      filler.append_text(leaf.key(), columns_[i].texts[row]);
    } else {
      filler.append(leaf.key(), leaf.dtype, columns_[i].bytes.data() + row * leaf.row_bytes(), leaf.size);
    }
  }
}

}  // namespace detail

const void* Actions::find(std::string_view key, Dtype dtype, std::size_t& count) const {
  const detail::Layout& layout = table_->layout_;
  const std::size_t index = layout.find(key, table_->fault_);
  if (index < layout.leaves.size()) {
    const detail::Leaf& leaf = layout.leaves[index];
    count = rows_ * leaf.size;
    if (leaf.dtype == dtype) return table_->columns_[index].bytes.data() + first_ * leaf.row_bytes();
    detail::blame(table_->fault_, {layout.describe(leaf), " is ", detail::dtype_name(leaf.dtype), ", but was read as ",
                                   detail::dtype_name(dtype)});
  }
  count = 1;
  for (const detail::Leaf& leaf : layout.leaves) count = std::max(count, rows_ * leaf.size);
  return table_->spare_.emplace_back(count).data();
}

std::size_t Actions::only_row() const {
  if (rows_ > 1) detail::blame(table_->fault_, {table_->layout_.name, " is a batch; choose a row with actions[row]"});
  return first_;
}

std::int64_t Actions::choice(std::string_view key) const {
  const Span<const std::int64_t> found = Actions(*table_, only_row(), 1).values<std::int64_t>(key);
  if (found.size() == 1) return found[0];
  detail::blame(table_->fault_,
                {table_->layout_.name, " has ", found.size(), " choices there; read them with values()"});
  return 0;
}

std::string_view Actions::text(std::string_view key) const {
  std::size_t count = 0;
  find(key, Dtype::kText, count);
  if (!table_->fault_.empty()) return {};
  return table_->columns_[table_->layout_.find(key, table_->fault_)].texts[only_row()];
}

Actions Actions::operator[](std::size_t row) const {
  if (row < rows_) return {*table_, first_ + row, 1};
  detail::blame(table_->fault_, {table_->layout_.name, " has ", rows_, " rows, so there is no row ", row});
  return {*table_, first_, 1};
}

}  // namespace envbridge
