// Tensors and values to and from their messages.
#pragma once

#include <string_view>
#include <vector>

#include "envbridge/value.h"
#include "wire.h"

namespace envbridge::detail {

/// A tensor whose size has been checked, inside the frame that brought it. Its bytes may not be aligned.
struct TensorView {
  Dtype dtype{};
  Shape shape;
  std::string_view bytes;
  std::vector<std::string_view> texts;
};

TensorView read_tensor(WireReader message, std::string_view attachment);
Value::Field read_named_value(WireReader message, std::string_view attachment, int depth = 0);

/// These put the bytes inside the message.
void write_tensor(WireWriter& out, int field, const Tensor& tensor, std::string& fault);
void write_value(WireWriter& out, int field, const Value& value, std::string& fault);

}  // namespace envbridge::detail
