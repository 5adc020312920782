// What a weights file holds: inputs that make numbers of an observation, layers, and a head for each leaf of the
// action.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "head.h"

namespace envbridge::detail {

struct Network {
  Network(const Fields& fields, std::size_t version);

  /// The last layer's outputs. `memory` is the agent's, and is empty when its episode starts.
  Numbers outputs(const Observation& observation, Numbers& memory) const;
  /// Makes decoding draw from the policy's distribution. A seed gives the noise that it gives in Python.
  void add_noise(std::uint64_t seed, Numbers& outputs) const;

  std::vector<std::unique_ptr<const Input>> inputs;
  DenseLayers before_gru;
  std::optional<Gru> gru;
  DenseLayers after_gru;
  /// They share out the outputs, in order.
  std::vector<Head> heads;

 private:
  void read_layers(const Fields& fields);
  void read_heads(const Fields& fields, std::size_t version);
};

struct Weights {
  /// It may be used only if there is no `problem`.
  Weights(std::string_view contents, std::string& problem);

  /// Null, with a problem, if the file is for other behaviors.
  const Network* network_for(const std::string& behavior, std::string& problem) const;

  std::vector<Network> networks;
  /// A name for each network. With none, the only network is for any behavior.
  std::vector<std::string> behaviors;
};

/// The number at a position, from 1, of the SplitMix64 sequence that a seed starts.
std::uint64_t random_bits(std::uint64_t seed, std::uint64_t position);

}  // namespace envbridge::detail
