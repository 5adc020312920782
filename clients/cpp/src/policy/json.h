// Reads JSON, since the SDK may depend on no library.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace envbridge::detail {

struct Json {
  enum class Kind : std::uint8_t { kNull, kFlag, kNumber, kText, kList, kObject };

  Kind kind = Kind::kNull;
  /// A number, or a flag as 0 or 1.
  double number = 0;
  std::string text;
  /// A list's numbers. They are kept apart from its other items, because a policy has millions.
  std::vector<double> numbers;
  /// The rest of a list, or an object's values.
  std::vector<Json> items;
  /// An object's name for each of `items`.
  std::vector<std::string> names;

  /// An object's field, or null.
  const Json& operator[](std::string_view name) const;
};

/// If the text is not JSON in UTF-8, `problem` says where.
Json parse_json(std::string_view text, std::string& problem);

}  // namespace envbridge::detail
