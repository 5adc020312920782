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

}  // namespace

std::size_t Leaf::row_bytes() const { return size * item_size(dtype); }

Layout::Layout(const Space& space, std::string what, std::string& fault) : name(std::move(what)) {
  add(space, "", 0, fault);
}

void Layout::add(const Space& space, const std::string& pointer, int depth, std::string& fault) {
  const bool is_dict = space.kind == Space::Kind::kDict;
  if (depth > kMaxNesting) return blame(fault, {name, " nests deeper than the limit of ", kMaxNesting});
  if (is_dict && space.names.size() != space.parts.size()) return blame(fault, {name, " needs a name for each part"});
  if (is_dict || space.kind == Space::Kind::kTuple) {
    for (std::size_t i = 0; i < space.parts.size(); ++i) {
      add(space.parts[i], pointer + pointer_token(is_dict ? space.names[i] : join({i})), depth + 1, fault);
    }
    return;
  }
  const auto size = static_cast<std::size_t>(element_count(space.shape));
  Leaf leaf{pointer, space.dtype, space.shape, size, space.counts, space.starts};
  if (const char* problem = leaf_problem(space)) return blame(fault, {describe(leaf), " ", problem});
  leaves.push_back(std::move(leaf));
}

Layout Layout::masks(std::string what) const {
  Layout flags = *this;
  flags.name = std::move(what);
  flags.leaves.clear();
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
  std::string keys;
  for (const Leaf& leaf : leaves) keys += join({keys.empty() ? "'" : ", '", leaf.key(), "'"});
  blame(fault, {name, " has no key '", key, "'; it has ", keys});
  return leaves.size();
}

bool Layout::has_text() const {
  return std::any_of(leaves.begin(), leaves.end(), [](const Leaf& leaf) { return leaf.dtype == Dtype::kText; });
}

std::string Layout::describe(const Leaf& leaf) const {
  return leaf.pointer.empty() ? name : join({"'", leaf.key(), "' in ", name});
}

}  // namespace envbridge::detail
