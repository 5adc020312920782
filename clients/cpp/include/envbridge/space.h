#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "envbridge/value.h"

namespace envbridge {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// What an observation, action or state looks like, with the meaning that Gymnasium gives it.
///
/// A space that is not a dict or tuple is a leaf. Callbacks name a leaf by its key: "" if the whole space is one,
/// "camera" in a dict, and "arm/0" in a tuple in a dict. In a name, write "/" as "~1" and "~" as "~0".
struct Space {
  enum class Kind : std::uint8_t {
    kNone,
    kBox,
    kDiscrete,
    kMultiDiscrete,
    kMultiBinary,
    kText,
    kTuple,
    kDict,
    kEntityList
  };

  /// An array. The bounds only describe it: nothing is clipped to them. An action arrives in the box's dtype, so
  /// declare Dtype::kFloat64 if float32 would round too much.
  static Space box(double low, double high, Shape shape, Dtype dtype = Dtype::kFloat32);
  /// A vector with bounds for each element.
  static Space box_between(std::vector<double> low, std::vector<double> high, Dtype dtype = Dtype::kFloat32);
  /// One int64 of start, start + 1, ..., start + count - 1.
  static Space discrete(std::int64_t count, std::int64_t start = 0);
  /// An int64 for each of the counts.
  static Space multi_discrete(std::vector<std::int64_t> counts, std::vector<std::int64_t> starts = {});
  /// An array of int8, each 0 or 1.
  static Space multi_binary(Shape shape);
  /// With no charset, ASCII letters and digits.
  static Space text(std::uint32_t min_length, std::uint32_t max_length, std::string charset = {});
  static Space tuple(std::vector<Space> parts);
  static Space dict(const std::vector<std::pair<std::string, Space>>& entries);
  /// Up to `max_length` items, such as the enemies in sight. An item is any space but text or another list.
  ///
  /// A list at "enemies" has its item's leaves under "enemies/items". Write one item after another, and the SDK counts
  /// and pads them. A longer list is an error, and is never cut. An action cannot hold a list.
  static Space entity_list(Space item, std::uint32_t max_length);

  Kind kind = Kind::kNone;
  Dtype dtype = Dtype::kFloat32;
  Shape shape;
  /// Of a box: one bound for all elements, or one for each.
  std::vector<double> low, high;
  /// Of choices: one for each element.
  std::vector<std::int64_t> counts, starts;
  /// Of text. A list has a `max_length` too.
  std::uint32_t min_length = 0, max_length = 0;
  std::string charset;
  /// Of a tuple or dict. A list has one part, its item.
  std::vector<Space> parts;
  std::vector<std::string> names;
};

}  // namespace envbridge
