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
/// "camera" in a dict, and "arm/0" in a tuple in a dict.
struct Space {
  enum class Kind : std::uint8_t { kNone, kBox, kDiscrete, kMultiDiscrete, kMultiBinary, kText, kTuple, kDict };

  /// An array. The bounds only describe it: nothing is clipped to them.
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

  Kind kind = Kind::kNone;
  Dtype dtype = Dtype::kFloat32;
  Shape shape;
  /// Of a box: one bound for all elements, or one for each.
  std::vector<double> low, high;
  /// Of choices: one for each element.
  std::vector<std::int64_t> counts, starts;
  std::uint32_t min_length = 0, max_length = 0;
  std::string charset;
  /// Of a tuple or dict.
  std::vector<Space> parts;
  std::vector<std::string> names;
};

}  // namespace envbridge
