#include "info_table.h"

#include <algorithm>
#include <optional>

#include "dtype.h"
#include "schema.h"
#include "text.h"
#include "value_codec.h"

namespace envbridge {
namespace detail {
namespace {

std::optional<Dtype> cell_dtype(const Value& cell) {
  if (cell.kind() == Value::Kind::kFlag) return Dtype::kBool;
  if (cell.kind() == Value::Kind::kInteger) return Dtype::kInt64;
  if (cell.kind() == Value::Kind::kNumber) return Dtype::kFloat64;
  const Tensor& tensor = cell.tensor();
  const bool is_sound =
      !tensor.bytes.empty() && tensor.bytes.size() == element_count(tensor.shape) * item_size(tensor.dtype);
  return is_sound ? std::optional(tensor.dtype) : std::nullopt;
}

/// A cell like all the others, if they are all numbers or tensors of one type and shape.
const Value* regular_cell(const std::vector<Value>& cells) {
  const Value* model = nullptr;
  for (const Value& cell : cells) {
    if (cell.is_null()) continue;
    if (model == nullptr) model = &cell;
    const auto dtype = cell_dtype(cell);
    if (!dtype || dtype != cell_dtype(*model) || cell.tensor().shape != model->tensor().shape) return nullptr;
  }
  return model;
}

void store_cell(const Value& cell, char* target) {
  const std::int64_t integer = cell.integer();
  const double number = cell.number();
  std::string_view bytes = as_bytes(cell.tensor().bytes);
  if (cell.kind() == Value::Kind::kInteger) bytes = as_bytes(&integer, sizeof integer);
  if (cell.kind() == Value::Kind::kNumber) bytes = as_bytes(&number, sizeof number);
  if (cell.flag()) bytes = "\1";
  std::copy(bytes.begin(), bytes.end(), target);
}

void write_regular(Tick& tick, const std::vector<Value>& cells, const Value& model) {
  const Dtype dtype = cell_dtype(model).value_or(Dtype::kBool);
  const std::size_t row_bytes = std::max(item_size(dtype), model.tensor().bytes.size()),
                    size = cells.size() * row_bytes;
  const std::size_t offset = tick.attachment.allocate(size);
  std::fill_n(tick.attachment.at(offset), size, '\0');
  for (std::size_t row = 0; row < cells.size(); ++row)
    store_cell(cells[row], tick.attachment.at(offset + row * row_bytes));
  tick.write_column(schema::info_column::kTensor, dtype, cells.size(), model.tensor().shape, {offset, size});
}

void write_presence(Tick& tick, const std::vector<Value>& cells) {
  std::vector<std::uint8_t> present(cells.size());
  std::transform(cells.begin(), cells.end(), present.begin(), [](const Value& cell) { return !cell.is_null(); });
  if (std::count(present.begin(), present.end(), 0) > 0)
    tick.write_column(schema::info_column::kPresent, Dtype::kBool, present);
}

}  // namespace

InfoTable::Column& InfoTable::column(std::string_view key) {
  for (Column& known : columns_) {
    if (known.key == key) return known;
  }
  return columns_.emplace_back(Column{std::string(key), std::vector<Value>(rows_)});
}

std::string InfoTable::free_key(std::string key) const {
  const auto is_taken = [&key](const Column& known) { return known.key == key; };
  while (std::any_of(columns_.begin(), columns_.end(), is_taken)) key.insert(0, "bridge_");
  return key;
}

void InfoTable::finish(Tick& tick, int field) const {
  for (const auto& [key, cells] : columns_) {
    const WireWriter::Nested message(tick.events, field);
    tick.events.bytes(schema::info_column::kPath, key);
    if (const Value* model = regular_cell(cells)) {
      write_regular(tick, cells, *model);
    } else {
      for (const Value& cell : cells) write_value(tick.events, schema::info_column::kValues, cell, fault_);
    }
    write_presence(tick, cells);
  }
}

}  // namespace detail

void Info::set(std::string_view key, const Value& value) const {
  std::fill_n(table_->column(key).cells.data() + first_, rows_, value);
}

Info Info::operator[](std::size_t row) const {
  if (row < rows_) return {*table_, first_ + row, 1};
  detail::blame(table_->fault_, {"the info has ", rows_, " rows, so there is no row ", row});
  return {*table_, first_, 0};
}

}  // namespace envbridge
