// Reads the fields of a JSON object, with errors that say where in the file a wrong one is.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "envbridge/value.h"
#include "json.h"

namespace envbridge::detail {

/// A field that is not what it is read as sets the problem, and then gives an empty list or the least number.
class Fields {
 public:
  /// In a shape, any length above 0.
  static constexpr std::size_t kAny = SIZE_MAX;
  /// The most that a size, a stride or a length of a shape may be.
  static constexpr std::int64_t kMaxSize = 1 << 24;

  Fields(const Json& object, std::string place, std::string& problem);

  const Json& get(std::string_view name) const { return (*object_)[name]; }
  bool has(std::string_view name) const { return get(name).kind != Json::Kind::kNull; }
  bool is_sound() const { return problem_->empty(); }
  /// Unless it `holds`, says that the field must be what is `wanted`.
  void require(bool holds, std::string_view name, std::string_view wanted) const;

  /// One of these texts.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> known) const;
  /// A missing flag is false.
  bool flag(std::string_view name) const;
  Fields object(std::string_view name) const;
  std::vector<Fields> objects(std::string_view name, bool may_be_empty = false) const;
  /// Finite numbers in row-major order. Each kAny in the shape is replaced by the length that was found.
  std::vector<double> array(std::string_view name, std::vector<std::size_t>& shape) const;
  std::vector<double> numbers(std::string_view name, std::size_t count) const;
  std::vector<std::int64_t> integers(std::string_view name, std::size_t count, std::int64_t least,
                                     std::int64_t most) const;
  std::size_t size(std::string_view name, std::int64_t least = 1) const;
  /// The field `shape`, which is empty for a single number.
  Shape shape() const;

 private:
  const Json* object_;
  std::string place_;
  std::string* problem_;
};

}  // namespace envbridge::detail
