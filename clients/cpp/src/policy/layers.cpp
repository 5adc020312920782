#include "layers.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "../text.h"

namespace envbridge::detail {
namespace {

/// A file does not grow with its images, so a small one could ask for any amount of memory.
constexpr double kMaxImageValues = 1 << 27;

Activation read_activation(const Fields& fields) {
  const std::string_view name = fields.choice("activation", {"identity", "tanh", "relu"});
  if (name == "tanh") return Activation::kTanh;
  return name == "relu" ? Activation::kRelu : Activation::kIdentity;
}

/// `side` is "input" or "state".
Dense read_gates(const Fields& fields, const std::string& side, std::size_t size, std::size_t inputs) {
  std::vector<std::size_t> shape{3 * size, inputs};
  const Numbers weights = fields.array(side + "_weights", shape);
  return {weights, fields.numbers(side + "_biases", 3 * size), Activation::kIdentity};
}

double sigmoid(double value) { return 0.5 + 0.5 * std::tanh(0.5 * value); }

}  // namespace

Dense::Dense(const Numbers& weights, Numbers biases, Activation activation)
    : weights_(weights.size()), biases_(std::move(biases)), activation_(activation) {
  for (std::size_t output = 0; output < width(); ++output) {
    const std::size_t inputs = weights.size() / width();
    for (std::size_t input = 0; input < inputs; ++input) {
      weights_[input * width() + output] = weights[output * inputs + input];
    }
  }
}

Dense Dense::read(const Fields& fields, std::size_t inputs) {
  if (fields.has("kind")) fields.choice("kind", {"dense"});
  std::vector<std::size_t> shape{Fields::kAny, inputs};
  const Numbers weights = fields.array("weights", shape);
  Numbers biases = fields.numbers("biases", shape[0]);
  return {weights, std::move(biases), read_activation(fields)};
}

Numbers Dense::apply(const Numbers& values) const {
  Numbers outputs = biases_;
  double* sums = outputs.data();
  const std::size_t count = outputs.size();
  const double* row = weights_.data();
  for (const double value : values) {
    // One-hot inputs, padding and ReLU make many zeros.
    if (value != 0) {
      for (std::size_t output = 0; output < count; ++output) sums[output] += value * row[output];
    }
    row += count;
  }
  for (double& output : outputs) {
    if (activation_ == Activation::kTanh) output = std::tanh(output);
    if (activation_ == Activation::kRelu) output = std::max(output, 0.0);
  }
  return outputs;
}

void DenseLayers::add(const Fields& fields) {
  layers.push_back(Dense::read(fields, width));
  width = layers.back().width();
}

Numbers DenseLayers::apply(Numbers values) const {
  for (const Dense& layer : layers) values = layer.apply(values);
  return values;
}

Convolution::Convolution(const Fields& fields, ImageSize input)
    : input_(input), stride_(fields.size("stride")), padding_(fields.size("padding", 0)) {
  std::vector<std::size_t> shape{Fields::kAny, input.channels, Fields::kAny, Fields::kAny};
  const Numbers weights = fields.array("weights", shape);
  Numbers biases = fields.numbers("biases", shape[0]);
  dense_ = Dense(weights, std::move(biases), read_activation(fields));
  kernel_ = {shape[1], shape[2], shape[3]};
  const std::size_t padded_height = input.height + 2 * padding_;
  const std::size_t padded_width = input.width + 2 * padding_;
  fields.require(padding_ < std::min(kernel_.height, kernel_.width), "padding",
                 "less than the kernel's height and width");
  fields.require(kernel_.height <= padded_height && kernel_.width <= padded_width, "weights",
                 join({"kernels that fit in an image of ", input.height, " by ", input.width}));
  if (!fields.is_sound()) return;
  output_ = {shape[0], (padded_height - kernel_.height) / stride_ + 1, (padded_width - kernel_.width) / stride_ + 1};
  const double values = static_cast<double>(output_.channels) * static_cast<double>(output_.height * output_.width);
  fields.require(values <= kMaxImageValues, "weights",
                 join({"kernels that make at most ", kMaxImageValues, " values"}));
}

/// `top` and `left` count from the corner of the padded image.
void Convolution::copy_patch(const Numbers& image, std::size_t top, std::size_t left, Numbers& patch) const {
  double* next = patch.data();
  for (std::size_t channel = 0; channel < kernel_.channels; ++channel) {
    for (std::size_t i = 0; i < kernel_.height; ++i) {
      for (std::size_t j = 0; j < kernel_.width; ++j) {
        // Above or to the left of the image these wrap around, and so are too large as well.
        const std::size_t row = top + i - padding_;
        const std::size_t column = left + j - padding_;
        const bool is_inside = row < input_.height && column < input_.width;
        *next++ = is_inside ? image[(channel * input_.height + row) * input_.width + column] : 0;
      }
    }
  }
}

Numbers Convolution::apply(const Numbers& image) const {
  Numbers next(output_.values());
  Numbers patch(kernel_.values());
  const std::size_t pixels = output_.height * output_.width;
  for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
    copy_patch(image, pixel / output_.width * stride_, pixel % output_.width * stride_, patch);
    const Numbers channels = dense_.apply(patch);
    for (std::size_t channel = 0; channel < channels.size(); ++channel) {
      next[channel * pixels + pixel] = channels[channel];
    }
  }
  return next;
}

Gru::Gru(const Fields& fields, std::size_t inputs)
    : width_(fields.size("size")),
      from_input_(read_gates(fields, "input", width_, inputs)),
      from_state_(read_gates(fields, "state", width_, width_)) {}

void Gru::update(const Numbers& values, Numbers& state) const {
  state.resize(width_);
  const Numbers a = from_input_.apply(values);
  const Numbers b = from_state_.apply(state);
  for (std::size_t i = 0; i < width_; ++i) {
    const double reset = sigmoid(a[i] + b[i]);
    const double kept = sigmoid(a[width_ + i] + b[width_ + i]);
    const double candidate = std::tanh(a[2 * width_ + i] + reset * b[2 * width_ + i]);
    state[i] = candidate + kept * (state[i] - candidate);
  }
}

}  // namespace envbridge::detail
