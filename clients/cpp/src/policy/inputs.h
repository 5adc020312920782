// How an observation becomes numbers: one kind of input for each kind of leaf.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "../layout.h"
#include "layers.h"

namespace envbridge::detail {

/// One agent's observation.
struct Observation {
  /// The layout must have this leaf.
  const Numbers& at(std::string_view pointer) const { return leaves[layout.index_of(pointer)]; }

  const Layout& layout;
  /// In the layout's order.
  std::vector<Numbers> leaves;
};

class Input {
 public:
  static std::unique_ptr<const Input> read(const Fields& fields);

  Input() = default;
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  virtual ~Input() = default;

  /// How many numbers it makes.
  virtual std::size_t width() const = 0;
  /// Unless it can read observations of this layout, `problem` says why.
  virtual void require_fit(const Layout& layout, std::string& problem) const = 0;
  /// Appends its numbers.
  virtual void encode(const Observation& observation, Numbers& numbers) const = 0;
};

/// The elements of a Discrete or MultiDiscrete leaf.
struct Choices {
  /// The fields `sizes` and `starts`, for this many elements.
  static Choices read(const Fields& fields, std::size_t count);

  /// How many there are in all.
  std::size_t width() const;
  /// Two leaves are alike if their outlines are.
  std::string outline() const;

  std::vector<std::int64_t> sizes;
  std::vector<std::int64_t> starts;
};

/// The field `key`.
std::string read_pointer(const Fields& fields);

/// Says how a leaf of the simulator's differs from the policy's. Both are outlines, and `offered` is empty for none.
void require_alike(const Layout& layout, const std::string& pointer, const std::string& needed,
                   const std::string& offered, std::string& problem);

}  // namespace envbridge::detail
