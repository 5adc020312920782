#include "inputs.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "../dtype.h"
#include "../text.h"

namespace envbridge::detail {
namespace {

/// Above it, a double skips integers.
constexpr std::int64_t kLargestWhole = std::int64_t{1} << 53;

std::string list_text(const std::vector<std::int64_t>& values) {
  std::string listed;
  for (const std::int64_t value : values) listed += (listed.empty() ? "" : ", ") + std::to_string(value);
  return "[" + listed + "]";
}

Numbers read_deviations(const Fields& fields, std::size_t count) {
  Numbers deviations = fields.numbers("std", count);
  fields.require(std::all_of(deviations.begin(), deviations.end(), [](double one) { return one > 0; }), "std",
                 "above 0");
  return deviations;
}

DenseLayers read_layers(const Fields& owner, std::size_t inputs) {
  DenseLayers layers{inputs, {}};
  for (const Fields& fields : owner.objects("layers", /*may_be_empty=*/true)) layers.add(fields);
  return layers;
}

/// Numbers, which are normalised, or choices, which are one-hot. It reads a leaf, or a leaf's part of one entity.
class PlainInput final : public Input {
 public:
  /// The file's key follows the prefix.
  PlainInput(const Fields& fields, const std::string& prefix) : pointer_(prefix + read_pointer(fields)) {
    if (fields.choice("kind", {"numbers", "choices"}) == "choices") {
      choices_ = Choices::read(fields, Fields::kAny);
      return;
    }
    const std::size_t size = fields.size("size");
    means_ = fields.numbers("mean", size);
    deviations_ = read_deviations(fields, size);
    if (!fields.has("clip")) return;
    clip_ = fields.get("clip").number;
    fields.require(fields.get("clip").kind == Json::Kind::kNumber && clip_ > 0, "clip", "above 0, or null");
  }

  std::size_t width() const override { return means_.size() + choices_.width(); }

  void require_fit(const Layout& layout, std::string& problem) const override { require_fit_items(layout, 1, problem); }

  /// For a leaf that holds this many items.
  void require_fit_items(const Layout& layout, std::size_t items, std::string& problem) const {
    const Leaf* leaf = layout.at(pointer_);
    const std::string needed = means_.empty() ? choices_.outline() : join({means_.size(), " numbers"});
    require_alike(layout, pointer_, needed, leaf == nullptr ? "" : outline(*leaf, leaf->size / items), problem);
  }

  void encode(const Observation& observation, Numbers& numbers) const override { encode_item(observation, 0, numbers); }

  void encode_item(const Observation& observation, std::size_t item, Numbers& numbers) const {
    const double* values = &observation.at(pointer_)[item * (means_.size() + choices_.sizes.size())];
    for (std::size_t i = 0; i < means_.size(); ++i) {
      numbers.push_back(std::clamp((values[i] - means_[i]) / deviations_[i], -clip_, clip_));
    }
    for (std::size_t i = 0; i < choices_.sizes.size(); ++i) {
      for (std::int64_t place = 0; place < choices_.sizes[i]; ++place) {
        numbers.push_back(values[i] == static_cast<double>(choices_.starts[i] + place) ? 1 : 0);
      }
    }
  }

 private:
  /// Of the leaf's first values.
  static std::string outline(const Leaf& leaf, std::size_t size) {
    if (leaf.dtype == Dtype::kText) return "text";
    if (leaf.counts.empty()) return join({size, " numbers"});
    Choices first{leaf.counts, leaf.starts};
    first.sizes.resize(size);
    first.starts.resize(size);
    return first.outline();
  }

  std::string pointer_;
  // It has either these three or choices.
  Numbers means_;
  Numbers deviations_;
  double clip_ = kInfinity;
  Choices choices_;
};

class ImageInput final : public Input {
 public:
  explicit ImageInput(const Fields& fields)
      : pointer_(read_pointer(fields)), shape_(fields.shape()), channels_first_(fields.flag("channels_first")) {
    fields.require(shape_.size() == 2 || shape_.size() == 3, "shape", "2 or 3 lengths");
    fields.require(element_count(shape_) <= Fields::kMaxSize, "shape",
                   join({"that of at most ", Fields::kMaxSize, " values"}));
    if (!fields.is_sound()) return;
    if (shape_.size() == 2) {
      size_ = {1, shape_[0], shape_[1]};
    } else if (channels_first_) {
      size_ = {shape_[0], shape_[1], shape_[2]};
    } else {
      size_ = {shape_[2], shape_[0], shape_[1]};
    }
    means_ = fields.numbers("mean", size_.channels);
    deviations_ = read_deviations(fields, size_.channels);
    ImageSize size = size_;
    for (const Fields& part : fields.objects("convolutions")) {
      size = convolutions_.emplace_back(part, size).output_size();
    }
    layers_ = read_layers(fields, size.values());
  }

  std::size_t width() const override { return layers_.width; }

  void require_fit(const Layout& layout, std::string& problem) const override {
    std::string offered;
    if (const Leaf* leaf = layout.at(pointer_)) {
      offered = (leaf->counts.empty() ? "an array of " : "choices of ") + shape_text(leaf->shape);
    }
    require_alike(layout, pointer_, "an array of " + shape_text(shape_), offered, problem);
  }

  void encode(const Observation& observation, Numbers& numbers) const override {
    const Numbers& given = observation.at(pointer_);
    const std::size_t pixels = size_.height * size_.width;
    Numbers image(given.size());
    for (std::size_t channel = 0; channel < size_.channels; ++channel) {
      for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
        const std::size_t place = channel * pixels + pixel;
        const double value = given[channels_first_ ? place : pixel * size_.channels + channel];
        image[place] = (value - means_[channel]) / deviations_[channel];
      }
    }
    for (const Convolution& convolution : convolutions_) image = convolution.apply(image);
    const Numbers features = layers_.apply(std::move(image));
    numbers.insert(numbers.end(), features.begin(), features.end());
  }

 private:
  std::string pointer_;
  Shape shape_;
  bool channels_first_;
  ImageSize size_;
  Numbers means_;
  Numbers deviations_;
  std::vector<Convolution> convolutions_;
  DenseLayers layers_;
};

/// Each item goes through the same layers, and the results are pooled. So a list of any length fits.
class EntitiesInput final : public Input {
 public:
  explicit EntitiesInput(const Fields& fields) : pointer_(read_pointer(fields)) {
    std::size_t inputs = 0;
    for (const Fields& part : fields.objects("inputs")) {
      inputs_.push_back(std::make_unique<PlainInput>(part, pointer_ + "/items"));
      inputs += inputs_.back()->width();
    }
    layers_ = read_layers(fields, inputs);
    const Json& pools = fields.get("pools");
    bool are_known = pools.kind == Json::Kind::kList && pools.numbers.empty() && !pools.items.empty();
    for (const Json& pool : pools.items) {
      are_known = are_known && (pool.text == "mean" || pool.text == "max" || pool.text == "sum");
      pools_.push_back(pool.text);
    }
    fields.require(are_known, "pools", "a list of some of 'mean', 'max' and 'sum'");
  }

  std::size_t width() const override { return pools_.size() * layers_.width; }

  void require_fit(const Layout& layout, std::string& problem) const override {
    for (const EntityLeaves& list : layout.lists) {
      if (list.pointer != pointer_) continue;
      for (const auto& input : inputs_) input->require_fit_items(layout, list.max_length, problem);
      return;
    }
    require_alike(layout, pointer_, "a list of entities", "", problem);
  }

  void encode(const Observation& observation, Numbers& numbers) const override {
    const auto length = static_cast<std::size_t>(observation.at(pointer_ + "/length")[0]);
    if (length == 0) return numbers.resize(numbers.size() + width());
    Numbers sums(layers_.width);
    Numbers largest(layers_.width, -kInfinity);
    for (std::size_t item = 0; item < length; ++item) {
      Numbers values;
      for (const auto& input : inputs_) input->encode_item(observation, item, values);
      values = layers_.apply(std::move(values));
      for (std::size_t i = 0; i < values.size(); ++i) {
        sums[i] += values[i];
        largest[i] = std::isnan(values[i]) ? values[i] : std::max(largest[i], values[i]);
      }
    }
    for (const std::string& pool : pools_) {
      const double divisor = pool == "mean" ? static_cast<double>(length) : 1;
      for (const double pooled : pool == "max" ? largest : sums) numbers.push_back(pooled / divisor);
    }
  }

 private:
  std::string pointer_;
  std::vector<std::unique_ptr<const PlainInput>> inputs_;
  DenseLayers layers_;
  std::vector<std::string> pools_;
};

}  // namespace

std::unique_ptr<const Input> Input::read(const Fields& fields) {
  const std::string_view kind = fields.choice("kind", {"numbers", "choices", "image", "entities"});
  if (kind == "image") return std::make_unique<ImageInput>(fields);
  if (kind == "entities") return std::make_unique<EntitiesInput>(fields);
  return std::make_unique<PlainInput>(fields, "");
}

Choices Choices::read(const Fields& fields, std::size_t count) {
  Choices choices;
  choices.sizes = fields.integers("sizes", count, 1, Fields::kMaxSize);
  choices.starts = fields.integers("starts", choices.sizes.size(), -kLargestWhole, kLargestWhole);
  return choices;
}

std::size_t Choices::width() const {
  return static_cast<std::size_t>(std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0}));
}

std::string Choices::outline() const { return "choices among " + list_text(sizes) + " from " + list_text(starts); }

std::string read_pointer(const Fields& fields) {
  const Json& key = fields.get("key");
  const bool is_pointer = key.kind == Json::Kind::kText && (key.text.empty() || key.text.front() == '/');
  fields.require(is_pointer, "key", R"(a JSON Pointer such as "" or "/camera")");
  return key.text;
}

void require_alike(const Layout& layout, const std::string& pointer, const std::string& needed,
                   const std::string& offered, std::string& problem) {
  if (needed == offered) return;
  const std::string found = offered.empty() ? "none. The keys are " + layout.keys() : offered.substr(0, 300);
  blame(problem, {"it needs ", needed.substr(0, 300), " as ", layout.describe(pointer), ", which has ", found});
}

}  // namespace envbridge::detail
