#include "network.h"

#include <algorithm>

#include "../text.h"

namespace envbridge::detail {
namespace {

constexpr std::size_t kWeightsVersion = 2;

/// Strictly between 0 and 1.
double uniform(std::uint64_t seed, std::uint64_t position) {
  return (static_cast<double>(random_bits(seed, position) >> 12) + 0.5) / 0x1p52;
}

}  // namespace

std::uint64_t random_bits(std::uint64_t seed, std::uint64_t position) {
  std::uint64_t bits = seed + position * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

Network::Network(const Fields& fields, std::size_t version) {
  for (const Fields& part : fields.objects("inputs")) {
    inputs.push_back(Input::read(part));
    before_gru.width += inputs.back()->width();
  }
  read_layers(fields);
  read_heads(fields, version);
}

void Network::read_layers(const Fields& fields) {
  for (const Fields& part : fields.objects("layers")) {
    const bool is_gru = part.has("kind") && part.choice("kind", {"dense", "gru"}) == "gru";
    if (is_gru) {
      part.require(!gru, "kind", "'dense', since there may be only one gru");
      after_gru.width = gru.emplace(part, before_gru.width).width();
    } else {
      (gru ? after_gru : before_gru).add(part);
    }
  }
}

void Network::read_heads(const Fields& fields, std::size_t version) {
  if (version == 1) {
    heads.emplace_back(fields.object("action"), "");
  } else {
    for (const Fields& part : fields.objects("actions")) heads.emplace_back(part, read_pointer(part));
  }
  std::size_t needed = 0;
  std::vector<std::string_view> pointers;
  for (const Head& head : heads) {
    needed += head.width();
    pointers.emplace_back(head.pointer());
  }
  std::sort(pointers.begin(), pointers.end());
  const bool has_twins = std::adjacent_find(pointers.begin(), pointers.end()) != pointers.end();
  fields.require(!has_twins, "actions", "a list with no key twice");
  const std::size_t made = gru ? after_gru.width : before_gru.width;
  fields.require(made == needed, "layers", join({"a list that ends in the action's ", needed, " outputs, not ", made}));
}

Numbers Network::outputs(const Observation& observation, Numbers& memory) const {
  Numbers values;
  for (const auto& input : inputs) input->encode(observation, values);
  values = before_gru.apply(std::move(values));
  if (!gru) return values;
  gru->update(values, memory);
  return after_gru.apply(memory);
}

void Network::add_noise(std::uint64_t seed, Numbers& outputs) const {
  std::size_t place = 0;
  for (const Head& head : heads) {
    const std::size_t width = head.width();
    for (std::size_t i = 0; i < width; ++i, ++place) {
      outputs[place] += head.noise(i, uniform(seed, 1 + place), uniform(seed, 1 + outputs.size() + place));
    }
  }
}

Weights::Weights(std::string_view contents, std::string& problem) {
  const Json document = parse_json(contents, problem);
  if (!problem.empty()) {
    problem = "it is not whole JSON in UTF-8, as `envbridge export POLICY NAME.json` writes: " + problem;
    return;
  }
  const Fields root(document, "", problem);
  root.choice("format", {"envbridge-weights"});
  const std::size_t version = root.size("version");
  if (version > kWeightsVersion) {
    blame(problem, {"it has version ", version, ", and this SDK reads up to ", kWeightsVersion, ". Upgrade envbridge"});
  }
  if (version == 1 || !root.has("behaviors")) {
    networks.emplace_back(root, version);
    return;
  }
  const Fields named = root.object("behaviors");
  behaviors = root.get("behaviors").names;
  root.require(!behaviors.empty(), "behaviors", "an object that is not empty");
  for (const std::string& name : behaviors) {
    if (root.is_sound()) networks.emplace_back(named.object(name), version);
  }
}

const Network* Weights::network_for(const std::string& behavior, std::string& problem) const {
  if (behaviors.empty()) return &networks.front();
  std::string listed;
  for (std::size_t i = 0; i < behaviors.size(); ++i) {
    if (behaviors[i] == behavior) return &networks[i];
    listed += join({listed.empty() ? "'" : ", '", behaviors[i], "'"});
  }
  blame(problem, {"it was trained for the behaviors ", listed, ", and not for '", behavior, "'"});
  return nullptr;
}

}  // namespace envbridge::detail
