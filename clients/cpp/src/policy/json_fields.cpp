#include "json_fields.h"

#include <algorithm>
#include <cmath>

#include "../text.h"

namespace envbridge::detail {
namespace {

std::string outline_of(const Json& value) {
  switch (value.kind) {
    case Json::Kind::kNull:
      return "missing or null";
    case Json::Kind::kFlag:
      return value.number != 0 ? "true" : "false";
    case Json::Kind::kNumber:
      return join({value.number});
    case Json::Kind::kText:
      return join({"'", value.text.substr(0, 100), "'"});
    case Json::Kind::kList:
      if (!value.numbers.empty() && !value.items.empty()) return "a list in which only some are numbers";
      return join({"another list, of ", value.numbers.size() + value.items.size()});
    case Json::Kind::kObject:
      break;
  }
  return "an object";
}

/// Whether the list has the shape from this axis on.
bool flatten(const Json& list, std::vector<std::size_t>& shape, std::size_t axis, std::vector<double>& flat) {
  const bool is_last = axis + 1 == shape.size();
  const std::size_t length = list.numbers.size() + list.items.size();
  if (shape[axis] == Fields::kAny && length > 0) shape[axis] = length;
  const bool is_pure = is_last ? list.items.empty() : list.numbers.empty();
  if (list.kind != Json::Kind::kList || !is_pure || length != shape[axis]) return false;
  flat.insert(flat.end(), list.numbers.begin(), list.numbers.end());
  for (const Json& item : list.items) {
    if (!flatten(item, shape, axis + 1, flat)) return false;
  }
  return true;
}

/// Engines' JSON writers may spell 3 as 3.0.
bool is_whole(double number, std::int64_t least, std::int64_t most) {
  return number == std::trunc(number) && number >= static_cast<double>(least) && number <= static_cast<double>(most);
}

}  // namespace

Fields::Fields(const Json& object, std::string place, std::string& problem)
    : object_(&object), place_(std::move(place)), problem_(&problem) {
  if (object.kind == Json::Kind::kObject) {
    if (!place_.empty()) place_ += '.';
  } else {
    blame(problem, {place_.empty() ? "the file" : place_, " must be an object, but is ", outline_of(object)});
  }
}

void Fields::require(bool holds, std::string_view name, std::string_view wanted) const {
  if (!holds) blame(*problem_, {place_, name, " must be ", wanted, ", but is ", outline_of(get(name))});
}

std::string_view Fields::choice(std::string_view name, std::initializer_list<std::string_view> known) const {
  std::string listed;
  for (const std::string_view text : known) {
    if (text == get(name).text) return text;
    listed += join({listed.empty() ? "'" : " or '", text, "'"});
  }
  require(false, name, listed);
  return {};
}

bool Fields::flag(std::string_view name) const {
  require(!has(name) || get(name).kind == Json::Kind::kFlag, name, "true or false");
  return get(name).number != 0;
}

Fields Fields::object(std::string_view name) const { return {get(name), join({place_, name}), *problem_}; }

std::vector<Fields> Fields::objects(std::string_view name, bool may_be_empty) const {
  const Json& list = get(name);
  require(list.kind == Json::Kind::kList && list.numbers.empty(), name, "a list of objects");
  require(may_be_empty || !list.items.empty(), name, "a list that is not empty");
  std::vector<Fields> found;
  for (std::size_t i = 0; i < list.items.size() && is_sound(); ++i) {
    found.emplace_back(list.items[i], join({place_, name, "[", i, "]"}), *problem_);
  }
  return found;
}

std::vector<double> Fields::array(std::string_view name, std::vector<std::size_t>& shape) const {
  std::string wanted;
  for (const std::size_t length : shape) {
    wanted += wanted.empty() ? "" : " by ";
    wanted += length == kAny ? "some" : join({length});
  }
  std::vector<double> flat;
  require(flatten(get(name), shape, 0, flat), name, wanted + " numbers");
  require(std::all_of(flat.begin(), flat.end(), [](double one) { return std::isfinite(one); }), name, "finite");
  if (is_sound()) return flat;
  std::fill(shape.begin(), shape.end(), 0);
  return {};
}

std::vector<double> Fields::numbers(std::string_view name, std::size_t count) const {
  std::vector<std::size_t> lengths{count};
  return array(name, lengths);
}

std::vector<std::int64_t> Fields::integers(std::string_view name, std::size_t count, std::int64_t least,
                                           std::int64_t most) const {
  std::vector<std::int64_t> found;
  for (const double number : numbers(name, count)) {
    if (!is_whole(number, least, most)) {
      require(false, name, join({"whole numbers from ", least, " to ", most}));
      return {};
    }
    found.push_back(static_cast<std::int64_t>(number));
  }
  return found;
}

std::size_t Fields::size(std::string_view name, std::int64_t least) const {
  const Json& found = get(name);
  const bool is_size = found.kind == Json::Kind::kNumber && is_whole(found.number, least, kMaxSize);
  require(is_size, name, join({"a whole number from ", least, " to ", kMaxSize}));
  return is_size ? static_cast<std::size_t>(found.number) : static_cast<std::size_t>(least);
}

Shape Fields::shape() const {
  require(get("shape").kind == Json::Kind::kList, "shape", "a list of lengths");
  Shape lengths;
  for (const std::int64_t length : integers("shape", get("shape").numbers.size(), 1, kMaxSize)) {
    lengths.push_back(static_cast<std::uint32_t>(length));
  }
  return lengths;
}

}  // namespace envbridge::detail
