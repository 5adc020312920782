#include "envbridge/value.h"

namespace envbridge {

struct Value::Parts {
  Tensor tensor;
  std::vector<Value> items;
  std::vector<Field> fields;
};

Value::Value(Kind kind, Parts parts) : kind_(kind), parts_(std::make_shared<const Parts>(std::move(parts))) {}

Value::Value(Tensor array) : Value(Kind::kTensor, {std::move(array), {}, {}}) {}

Value Value::list(std::vector<Value> items) { return {Kind::kList, {{}, std::move(items), {}}}; }

Value Value::map(std::vector<Field> fields) { return {Kind::kMap, {{}, {}, std::move(fields)}}; }

double Value::number(double fallback) const {
  if (kind_ == Kind::kInteger) return static_cast<double>(integer_);
  return kind_ == Kind::kNumber ? number_ : fallback;
}

const Value::Parts& Value::parts() const {
  static const Parts none;
  return parts_ ? *parts_ : none;
}

const Tensor& Value::tensor() const { return parts().tensor; }

const std::vector<Value>& Value::items() const { return parts().items; }

const std::vector<Value::Field>& Value::fields() const { return parts().fields; }

const Value& Value::operator[](std::string_view name) const {
  static const Value null;
  for (const Field& field : fields()) {
    if (field.first == name) return field.second;
  }
  return null;
}

}  // namespace envbridge
