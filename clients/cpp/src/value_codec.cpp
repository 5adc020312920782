#include "value_codec.h"

#include "dtype.h"
#include "layout.h"
#include "schema.h"
#include "text.h"

namespace envbridge::detail {
namespace {

void check_size(Dtype dtype, const Shape& shape, std::size_t bytes, std::size_t texts, std::string& fault) {
  const std::uint64_t count = element_count(shape);
  const bool is_text = dtype == Dtype::kText;
  if (!is_known(dtype) || (is_text ? texts != count : bytes != count * item_size(dtype))) {
    blame(fault, {"a tensor of ", dtype_name(dtype), " ", shape_text(shape), " has ", is_text ? texts : bytes,
                  is_text ? " texts" : " bytes"});
  }
}

Tensor owned(const TensorView& view) {
  Tensor tensor{view.dtype, view.shape, {view.bytes.begin(), view.bytes.end()}, {view.texts.begin(), view.texts.end()}};
  if (view.dtype == Dtype::kBool) {
    for (std::uint8_t& byte : tensor.bytes) byte = byte != 0 ? 1 : 0;
  }
  return tensor;
}

Value read_value(WireReader message, std::string_view attachment, int depth);

Value read_list(WireReader message, std::string_view attachment, int depth) {
  std::vector<Value> items;
  while (message.next()) {
    if (message.field() == schema::value_list::kItems)
      items.push_back(read_value(message.message(), attachment, depth));
  }
  return Value::list(std::move(items));
}

Value read_map(WireReader message, std::string_view attachment, int depth) {
  std::vector<Value::Field> fields;
  while (message.next()) {
    if (message.field() != schema::value_map::kFields) continue;
    fields.push_back(read_named_value(message.message(), attachment, depth));
  }
  return Value::map(std::move(fields));
}

Value read_value(WireReader message, std::string_view attachment, int depth) {
  namespace field = schema::value;
  if (depth > kMaxNesting) blame(message.fault(), {"a value nests deeper than the limit of ", kMaxNesting});
  Value value;
  while (message.next()) {
    if (message.field() == field::kFlag) value = message.varint() != 0;
    if (message.field() == field::kInteger) value = message.zigzag();
    if (message.field() == field::kNumber) value = message.real();
    if (message.field() == field::kText) value = std::string(message.bytes());
    if (message.field() == field::kTensor) value = owned(read_tensor(message.message(), attachment));
    if (message.field() == field::kItems) value = read_list(message.message(), attachment, depth + 1);
    if (message.field() == field::kFields) value = read_map(message.message(), attachment, depth + 1);
  }
  return value;
}

void write_list(WireWriter& out, const Value& list, std::string& fault) {
  const WireWriter::Nested message(out, schema::value::kItems);
  for (const Value& item : list.items()) write_value(out, schema::value_list::kItems, item, fault);
}

void write_map(WireWriter& out, const Value& map, std::string& fault) {
  const WireWriter::Nested message(out, schema::value::kFields);
  for (const auto& [name, value] : map.fields()) {
    const WireWriter::Nested named(out, schema::value_map::kFields);
    out.bytes(schema::named_value::kName, name);
    write_value(out, schema::named_value::kValue, value, fault);
  }
}

}  // namespace

TensorView read_tensor(WireReader message, std::string_view attachment) {
  namespace field = schema::tensor;
  TensorView view;
  std::uint64_t offset = 0, length = 0;
  while (message.next()) {
    if (message.field() == field::kDtype && message.varint() <= UINT8_MAX)
      view.dtype = static_cast<Dtype>(message.varint());
    if (message.field() == field::kData) view.bytes = message.bytes();
    if (message.field() == field::kOffset) offset = message.varint();
    if (message.field() == field::kLength) length = message.varint();
    if (message.field() == field::kTexts) view.texts.push_back(message.bytes());
    if (message.field() == field::kCompressed && message.varint() != 0)
      blame(message.fault(), {"a tensor is compressed"});
    if (message.field() != field::kShape) continue;
    for (const std::uint64_t size : message.varints()) view.shape.push_back(static_cast<std::uint32_t>(size));
  }
  if (length > 0 && (offset > attachment.size() || length > attachment.size() - offset)) {
    blame(message.fault(), {"a tensor points past the end of the attachment"});
  } else if (length > 0) {
    view.bytes = attachment.substr(static_cast<std::size_t>(offset), static_cast<std::size_t>(length));
  }
  check_size(view.dtype, view.shape, view.bytes.size(), view.texts.size(), message.fault());
  return view;
}

Value::Field read_named_value(WireReader message, std::string_view attachment, int depth) {
  Value::Field named;
  while (message.next()) {
    if (message.field() == schema::named_value::kName) named.first = message.bytes();
    if (message.field() == schema::named_value::kValue) named.second = read_value(message.message(), attachment, depth);
  }
  return named;
}

void write_tensor(WireWriter& out, int field, const Tensor& tensor, std::string& fault) {
  check_size(tensor.dtype, tensor.shape, tensor.bytes.size(), tensor.texts.size(), fault);
  const WireWriter::Nested message(out, field);
  out.varint(schema::tensor::kDtype, static_cast<std::uint64_t>(tensor.dtype));
  out.packed(schema::tensor::kShape, tensor.shape);
  out.bytes(schema::tensor::kData, as_bytes(tensor.bytes));
  for (const std::string& text : tensor.texts) out.bytes(schema::tensor::kTexts, text);
}

void write_value(WireWriter& out, int field, const Value& value, std::string& fault) {
  const WireWriter::Nested message(out, field);
  switch (value.kind()) {
    case Value::Kind::kNull:
      return;
    case Value::Kind::kFlag:
      return out.varint(schema::value::kFlag, value.flag() ? 1 : 0);
    case Value::Kind::kInteger:
      return out.zigzag(schema::value::kInteger, value.integer());
    case Value::Kind::kNumber:
      return out.real(schema::value::kNumber, value.number());
    case Value::Kind::kText:
      return out.bytes(schema::value::kText, value.text());
    case Value::Kind::kTensor:
      return write_tensor(out, schema::value::kTensor, value.tensor(), fault);
    case Value::Kind::kList:
      return write_list(out, value, fault);
    case Value::Kind::kMap:
      return write_map(out, value, fault);
  }
}

}  // namespace envbridge::detail
