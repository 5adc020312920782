#include "head.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <functional>

#include "../dtype.h"
#include "../text.h"

namespace envbridge::detail {
namespace {

constexpr double kFullTurn = 6.283185307179586;

/// JSON has no infinity, so a file has the largest float in its place.
bool is_same_bound(double one, double other) {
  const auto widest = static_cast<double>(FLT_MAX);
  one = std::clamp(one, -widest, widest);
  other = std::clamp(other, -widest, widest);
  return std::fabs(one - other) <= 1e-8 + 1e-5 * std::fabs(other);
}

}  // namespace

Head::Head(const Fields& fields, std::string pointer)
    : pointer_(std::move(pointer)), size_(static_cast<std::size_t>(element_count(fields.shape()))) {
  const std::string_view kind = fields.choice("kind", {"numbers", "integers", "choices", "flags"});
  if (kind == "flags") {
    kind_ = Kind::kFlags;
  } else if (kind == "choices") {
    kind_ = Kind::kChoices;
    choices_ = Choices::read(fields, size_);
    was_trained_with_masks_ = fields.get("masked").number != 0;
  } else {
    kind_ = kind == "integers" ? Kind::kIntegers : Kind::kNumbers;
    read_box(fields);
  }
}

void Head::read_box(const Fields& fields) {
  if (fields.has("low") || fields.has("high")) {
    low_ = fields.numbers("low", size_);
    high_ = fields.numbers("high", size_);
    const bool are_in_order = std::equal(low_.begin(), low_.end(), high_.begin(), high_.end(), std::less_equal<>());
    fields.require(are_in_order, "high", "at least low");
  }
  if (!fields.has("std")) return;
  deviations_ = fields.numbers("std", size_);
  fields.require(std::all_of(deviations_.begin(), deviations_.end(), [](double one) { return one >= 0; }), "std",
                 "at least 0");
}

Head::Kind Head::kind_of(const Leaf& leaf) {
  if (!leaf.counts.empty()) return Kind::kChoices;
  if (leaf.kind == Space::Kind::kMultiBinary) return Kind::kFlags;
  return is_floating(leaf.dtype) ? Kind::kNumbers : Kind::kIntegers;
}

std::string Head::outline(Kind kind, std::size_t size, const Choices& choices) {
  if (kind == Kind::kChoices) return choices.outline();
  if (kind == Kind::kFlags) return join({size, " flags"});
  return join({size, kind == Kind::kIntegers ? " integers" : " numbers"});
}

void Head::require_fit(const Layout& layout, std::string& problem) const {
  std::string offered;
  if (const Leaf* leaf = layout.at(pointer_)) {
    offered = leaf->dtype == Dtype::kText ? "text" : outline(kind_of(*leaf), leaf->size, {leaf->counts, leaf->starts});
  }
  require_alike(layout, pointer_, outline(kind_, size_, choices_), offered, problem);
}

bool Head::has_other_bounds(const Leaf& leaf) const {
  for (std::size_t i = 0; i < low_.size(); ++i) {
    if (!is_same_bound(low_[i], leaf.low[i % leaf.low.size()])) return true;
    if (!is_same_bound(high_[i], leaf.high[i % leaf.high.size()])) return true;
  }
  return false;
}

double Head::noise(std::size_t output, double first, double second) const {
  // Gumbel noise, logistic noise, and Gaussian noise by the Box-Muller transform.
  if (kind_ == Kind::kChoices) return -std::log(-std::log(first));
  if (kind_ == Kind::kFlags) return std::log(first) - std::log1p(-first);
  return deviations_[output] * std::sqrt(-2 * std::log(first)) * std::cos(kFullTurn * second);
}

Numbers Head::decode(const double* outputs, const char* mask) const {
  if (kind_ == Kind::kChoices) return choose(outputs, mask);
  Numbers values(outputs, outputs + size_);
  for (std::size_t i = 0; i < size_; ++i) {
    if (!low_.empty()) values[i] = std::clamp(values[i], low_[i], high_[i]);
    if (kind_ == Kind::kIntegers) values[i] = std::floor(values[i] + 0.5);
    if (kind_ == Kind::kFlags) values[i] = values[i] > 0 ? 1 : 0;
  }
  return values;
}

Numbers Head::choose(const double* outputs, const char* mask) const {
  Numbers chosen;
  std::int64_t first = 0;
  for (std::size_t element = 0; element < size_; ++element) {
    const std::int64_t end = first + choices_.sizes[element];
    std::int64_t best = end;
    for (std::int64_t place = first; place < end; ++place) {
      const bool is_allowed = mask == nullptr || mask[place] != 0;
      if (is_allowed && (best == end || outputs[place] > outputs[best])) best = place;
    }
    if (best == end) return {};
    chosen.push_back(static_cast<double>(choices_.starts[element] + best - first));
    first = end;
  }
  return chosen;
}

}  // namespace envbridge::detail
