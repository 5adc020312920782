// The layers of a network. Each reads itself from a weights file, and may be run only if that went well.
#pragma once

#include <cstdint>
#include <vector>

#include "json_fields.h"

namespace envbridge::detail {

using Numbers = std::vector<double>;

enum class Activation : std::uint8_t { kIdentity, kTanh, kRelu };

class Dense {
 public:
  Dense() = default;
  /// `weights` has a row for each of the biases.
  Dense(const Numbers& weights, Numbers biases, Activation activation);
  static Dense read(const Fields& fields, std::size_t inputs);

  std::size_t width() const { return biases_.size(); }
  Numbers apply(const Numbers& values) const;

 private:
  /// A row for each input. The sums are then independent, so that a compiler can do several at once.
  Numbers weights_;
  Numbers biases_;
  Activation activation_ = Activation::kIdentity;
};

/// Dense layers, one after another. There may be none.
struct DenseLayers {
  /// Reads the next layer, whose inputs are the outputs so far.
  void add(const Fields& fields);
  Numbers apply(Numbers values) const;

  /// The number of outputs. Set it to the number of inputs before adding layers.
  std::size_t width = 0;
  std::vector<Dense> layers;
};

struct ImageSize {
  std::size_t channels = 0;
  std::size_t height = 0;
  std::size_t width = 0;

  std::size_t values() const { return channels * height * width; }
};

/// Images are laid out by channel, then row, then column.
class Convolution {
 public:
  Convolution(const Fields& fields, ImageSize input);

  ImageSize output_size() const { return output_; }
  Numbers apply(const Numbers& image) const;

 private:
  void copy_patch(const Numbers& image, std::size_t top, std::size_t left, Numbers& patch) const;

  ImageSize input_;
  ImageSize kernel_;
  ImageSize output_;
  std::size_t stride_;
  std::size_t padding_;
  /// Makes every channel of one pixel from the patch under the kernel.
  Dense dense_;
};

/// A gated recurrent unit.
class Gru {
 public:
  Gru(const Fields& fields, std::size_t inputs);

  std::size_t width() const { return width_; }
  /// An empty state stands for zeros. The new state is the layer's output.
  void update(const Numbers& values, Numbers& state) const;

 private:
  std::size_t width_;
  Dense from_input_;
  Dense from_state_;
};

}  // namespace envbridge::detail
