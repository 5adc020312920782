// How some of a network's outputs become one leaf of the action.
#pragma once

#include <string>

#include "inputs.h"

namespace envbridge::detail {

class Head {
 public:
  Head(const Fields& fields, std::string pointer);

  const std::string& pointer() const { return pointer_; }
  /// How many outputs it takes.
  std::size_t width() const { return kind_ == Kind::kChoices ? choices_.width() : size_; }
  bool was_trained_with_masks() const { return was_trained_with_masks_; }
  bool can_sample() const { return kind_ == Kind::kChoices || kind_ == Kind::kFlags || !deviations_.empty(); }
  /// Unless the layout has a leaf like its own, `problem` says why.
  void require_fit(const Layout& layout, std::string& problem) const;
  /// Whether it clamps to other bounds than those of the leaf that it fits.
  bool has_other_bounds(const Leaf& leaf) const;

  /// What to add to one of its outputs to sample, from two numbers between 0 and 1.
  double noise(std::size_t output, double first, double second) const;
  /// The leaf's values. `mask` has a flag for each output, or is null. There are none if it allows no choice.
  Numbers decode(const double* outputs, const char* mask) const;

 private:
  enum class Kind : std::uint8_t { kNumbers, kIntegers, kChoices, kFlags };

  static Kind kind_of(const Leaf& leaf);
  static std::string outline(Kind kind, std::size_t size, const Choices& choices);
  void read_box(const Fields& fields);
  Numbers choose(const double* outputs, const char* mask) const;

  std::string pointer_;
  Kind kind_ = Kind::kNumbers;
  std::size_t size_;
  /// Each may be empty.
  Numbers low_, high_, deviations_;
  Choices choices_;
  bool was_trained_with_masks_ = false;
};

}  // namespace envbridge::detail
