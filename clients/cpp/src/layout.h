// A space as a flat list of leaves, each of which travels as one column.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "envbridge/behavior.h"

namespace envbridge::detail {

constexpr int kMaxNesting = 16;

/// What callbacks call a part: its pointer without the first slash.
inline std::string_view key_of(std::string_view pointer) { return pointer.substr(pointer.empty() ? 0 : 1); }

struct Leaf {
  /// A JSON Pointer.
  std::string pointer;
  Dtype dtype;
  Shape shape;
  /// Elements in a row.
  std::size_t size;
  /// Empty unless it is discrete or multi-discrete.
  std::vector<std::int64_t> counts, starts;
  Space::Kind kind = Space::Kind::kBox;
  /// Of a box: bounds that repeat through its elements.
  std::vector<double> low = {}, high = {};
  /// In a list of entities: the bytes of an item that is not there.
  std::vector<char> padding = {};

  std::string_view key() const { return key_of(pointer); }
  std::size_t row_bytes() const;
};

/// Which of a layout's leaves make up one list of entities.
struct EntityLeaves {
  std::string pointer;
  std::size_t max_length;
  /// The padded leaves run from `first` up to the one that holds the length.
  std::size_t first, length;
};

struct Layout {
  /// Checks the space. `what` is its place in a message, such as "the observation of behavior 'agent'".
  Layout(const Space& space, std::string what, std::string& fault);
  /// A leaf of flags for each leaf of choices.
  Layout masks(std::string what) const;
  /// The position of a leaf, or `leaves.size()` with a fault.
  std::size_t find(std::string_view key, std::string& fault) const;
  /// Null if there is no such leaf.
  const Leaf* at(std::string_view pointer) const;
  /// The position of a leaf that is there.
  std::size_t index_of(std::string_view pointer) const { return static_cast<std::size_t>(at(pointer) - leaves.data()); }
  /// For a message: every leaf's key.
  std::string keys() const;
  /// For a message: a part, and where it is.
  std::string describe(std::string_view pointer) const;
  std::string describe(const Leaf& leaf) const { return describe(leaf.pointer); }
  bool has_text() const;

  std::string name;
  std::vector<Leaf> leaves;
  std::vector<EntityLeaves> lists;

 private:
  void add(const Space& space, const std::string& pointer, int depth, std::string& fault);
  void add_list(const Space& space, const std::string& pointer, int depth, std::string& fault);
};

struct BehaviorLayouts {
  BehaviorLayouts(const BehaviorSpec& spec, std::string& fault);

  Layout observations, actions, masks;
};

/// For a message, such as "the mask of behavior 'agent'".
std::string part_of(const char* part, const BehaviorSpec& behavior);

}  // namespace envbridge::detail
