// A space as a flat list of leaves, each of which travels as one column.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "envbridge/space.h"

namespace envbridge::detail {

constexpr int kMaxNesting = 16;

struct Leaf {
  /// A JSON Pointer.
  std::string pointer;
  Dtype dtype;
  Shape shape;
  /// Elements in a row.
  std::size_t size;
  /// Empty unless it is discrete or multi-discrete.
  std::vector<std::int64_t> counts, starts;

  /// What callbacks call it: the pointer without its first slash.
  std::string_view key() const { return std::string_view(pointer).substr(pointer.empty() ? 0 : 1); }
  std::size_t row_bytes() const;
};

struct Layout {
  /// Checks the space. `what` is its place in a message, such as "the observation of behavior 'agent'".
  Layout(const Space& space, std::string what, std::string& fault);
  /// A leaf of flags for each leaf of choices.
  Layout masks(std::string what) const;
  /// The position of a leaf, or `leaves.size()` with a fault.
  std::size_t find(std::string_view key, std::string& fault) const;
  std::string describe(const Leaf& leaf) const;
  bool has_text() const;

  std::string name;
  std::vector<Leaf> leaves;

 private:
  void add(const Space& space, const std::string& pointer, int depth, std::string& fault);
};

}  // namespace envbridge::detail
