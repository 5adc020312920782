#include "layout.h"

#include <algorithm>

#include "dtype.h"
#include "text.h"

namespace envbridge::detail {
namespace {

std::string pointer_token(std::string_view name) {
  std::string token = "/";
  for (const char letter : name) token += letter == '~' ? "~0" : letter == '/' ? "~1" : std::string(1, letter);
  return token;
}

/// Only what the SDK itself relies on. The server checks the rest, and says what is wrong.
const char* leaf_problem(const Space& space) {
  const std::uint64_t size = element_count(space.shape);
  const auto fits = [size](const std::vector<double>& bounds) { return bounds.size() == 1 || bounds.size() == size; };
  if (space.kind == Space::Kind::kNone) return "has no space; set it before making the Client";
  if (!is_known(space.dtype) || (space.dtype == Dtype::kText) != (space.kind == Space::Kind::kText)) {
    return "has a dtype that its kind of space cannot have";
  }
  if (size * item_size(space.dtype) > INT32_MAX) return "is larger than any frame";
  if (space.kind == Space::Kind::kBox && !(fits(space.low) && fits(space.high))) {
    return "needs one low and one high bound, or one of each for every element";
  }
  if (space.kind == Space::Kind::kDiscrete || space.kind == Space::Kind::kMultiDiscrete) {
    if (space.counts.size() != size || space.starts.size() != size) return "needs a count and a start for each element";
    if (size == 0 || *std::min_element(space.counts.begin(), space.counts.end()) < 1) return "has no choices";
  }
  return nullptr;
}

/// The item's value that is nearest to 0, as in Python.
std::vector<char> padding_for(const Leaf& item) {
  std::vector<char> padding(item.row_bytes());
  for (std::size_t i = 0; i < item.size; ++i) {
    double nearest = 0;
    if (item.kind == Space::Kind::kBox) {
      nearest = std::min(std::max(0.0, item.low[i % item.low.size()]), item.high[i % item.high.size()]);
    } else if (!item.counts.empty()) {
      const auto start = static_cast<double>(item.starts[i]);
      nearest = std::clamp(0.0, start, start + static_cast<double>(item.counts[i] - 1));
    }
    store_bound(nearest, item.dtype, &padding[i * item_size(item.dtype)]);
  }
  return padding;
}

/// Turns a leaf of one item into the leaf of a padded list.
void repeat(Leaf& leaf, std::uint32_t items) {
  leaf.padding = padding_for(leaf);
  leaf.shape.insert(leaf.shape.begin(), items);
  leaf.size *= items;
  for (std::size_t i = 0; !leaf.counts.empty() && leaf.counts.size() < leaf.size; ++i) {
    leaf.counts.push_back(leaf.counts[i]);
    leaf.starts.push_back(leaf.starts[i]);
  }
}

}  // namespace

std::size_t Leaf::row_bytes() const { return size * item_size(dtype); }

Layout::Layout(const Space& space, std::string what, std::string& fault) : name(std::move(what)) {
  add(space, "", 0, fault);
}

void Layout::add(const Space& space, const std::string& pointer, int depth, std::string& fault) {
  const bool is_dict = space.kind == Space::Kind::kDict;
  if (depth > kMaxNesting) return blame(fault, {name, " nests deeper than the limit of ", kMaxNesting});
  if (space.kind == Space::Kind::kEntityList) return add_list(space, pointer, depth, fault);
  if (is_dict && space.names.size() != space.parts.size()) return blame(fault, {name, " needs a name for each part"});
  if (is_dict || space.kind == Space::Kind::kTuple) {
    for (std::size_t i = 0; i < space.parts.size(); ++i) {
      add(space.parts[i], pointer + pointer_token(is_dict ? space.names[i] : join({i})), depth + 1, fault);
    }
    return;
  }
  const auto size = static_cast<std::size_t>(element_count(space.shape));
  Leaf leaf{pointer, space.dtype, space.shape, size, space.counts, space.starts, space.kind, space.low, space.high};
  if (const char* problem = leaf_problem(space)) return blame(fault, {describe(leaf), " ", problem});
  leaves.push_back(std::move(leaf));
}

void Layout::add_list(const Space& space, const std::string& pointer, int depth, std::string& fault) {
  const std::size_t first = leaves.size();
  const std::size_t lists_before = lists.size();
  if (space.parts.size() == 1) add(space.parts[0], pointer + "/items", depth + 1, fault);
  if (space.max_length == 0) blame(fault, {describe(pointer), " needs a max_length above 0"});
  bool has_fixed_shape = leaves.size() > first && lists.size() == lists_before;
  for (std::size_t i = first; i < leaves.size(); ++i) {
    has_fixed_shape = has_fixed_shape && leaves[i].row_bytes() > 0;
    if (std::uint64_t{space.max_length} * leaves[i].row_bytes() <= INT32_MAX) continue;
    blame(fault, {describe(pointer), " is larger than any frame"});
  }
  if (!has_fixed_shape) blame(fault, {describe(pointer), " needs items of numbers, with no text or list in them"});
  if (!fault.empty()) return;
  for (std::size_t i = first; i < leaves.size(); ++i) repeat(leaves[i], space.max_length);
  lists.push_back({pointer, space.max_length, first, leaves.size()});
  add(Space::discrete(std::int64_t{space.max_length} + 1), pointer + "/length", depth + 1, fault);
}

Layout Layout::masks(std::string what) const {
  Layout flags = *this;
  flags.name = std::move(what);
  flags.leaves.clear();
  flags.lists.clear();
  for (const Leaf& leaf : leaves) {
    std::uint32_t choices = 0;
    for (const std::int64_t count : leaf.counts) choices += static_cast<std::uint32_t>(count);
    if (choices > 0) flags.leaves.push_back({leaf.pointer, Dtype::kBool, {choices}, choices, {}, {}});
  }
  return flags;
}

std::size_t Layout::find(std::string_view key, std::string& fault) const {
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (leaves[i].key() == key) return i;
  }
  blame(fault, {name, " has no key '", key, "'; it has ", keys()});
  return leaves.size();
}

const Leaf* Layout::at(std::string_view pointer) const {
  for (const Leaf& leaf : leaves) {
    if (leaf.pointer == pointer) return &leaf;
  }
  return nullptr;
}

std::string Layout::keys() const {
  std::string listed;
  for (const Leaf& leaf : leaves) listed += join({listed.empty() ? "'" : ", '", leaf.key(), "'"});
  return listed;
}

bool Layout::has_text() const {
  return std::any_of(leaves.begin(), leaves.end(), [](const Leaf& leaf) { return leaf.dtype == Dtype::kText; });
}

std::string Layout::describe(std::string_view pointer) const {
  return pointer.empty() ? name : join({"'", key_of(pointer), "' in ", name});
}

BehaviorLayouts::BehaviorLayouts(const BehaviorSpec& spec, std::string& fault)
    : observations(spec.observation_space, part_of("observation", spec), fault),
      actions(spec.action_space, part_of("action", spec), fault),
      masks(actions.masks(part_of("mask", spec))) {
  if (!actions.lists.empty()) blame(fault, {actions.name, " cannot hold a list of entities"});
}

std::string part_of(const char* part, const BehaviorSpec& behavior) {
  return join({"the ", part, " of behavior '", behavior.behavior_name, "'"});
}

}  // namespace envbridge::detail
