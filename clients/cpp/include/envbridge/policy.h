// Running a policy from `envbridge export POLICY NAME.json`, with no trainer and no library.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "envbridge/behavior.h"

namespace envbridge {

namespace detail {
class Actor;
struct Weights;
}  // namespace detail

/// A weights file of version 1 or 2. It never changes, so copies share it, and any thread may use it.
///
/// Set it as `Options::policy` to play a whole Simulator, or give it to a PolicyRunner for one agent.
class ExportedPolicy {
 public:
  /// The path is UTF-8, on Windows too.
  static ExportedPolicy load(const std::string& path);
  /// From a file's contents, for an engine that keeps its assets in an archive.
  static ExportedPolicy parse(std::string_view contents);

  /// What is wrong with the file, and where; empty if nothing is. Whatever is given such a policy fails with this.
  const std::string& error() const { return error_; }

 private:
  friend class detail::Actor;
  ExportedPolicy(std::string_view contents, const std::string& name, std::string problem);

  std::shared_ptr<const detail::Weights> weights_;
  std::string error_;
};

/// Chooses one agent's actions and keeps its memory, in a game that has no Simulator:
///
///     runner.observation().write({x, y});
///     const envbridge::Actions action = runner.decide();
///
/// It computes in float64, as Python does. Use it from one thread at a time.
class PolicyRunner {
 public:
  /// Of the spec it reads the spaces, `has_masks` and, if the file has several behaviors, `behavior_name`.
  /// The action space must be the policy's. The observation may have leaves that the policy does not read.
  PolicyRunner(const ExportedPolicy& policy, const BehaviorSpec& spec);
  PolicyRunner(PolicyRunner&& other) noexcept;
  PolicyRunner& operator=(PolicyRunner&& other) noexcept;
  ~PolicyRunner();

  /// Write one whole observation here before each decision.
  Writer& observation();
  /// With `has_masks`, write this too.
  Writer& mask();
  /// The likeliest action. With a seed it is drawn instead, so give a new seed each time.
  /// It is valid until the next call. After an error it is all zeros, and the first of any choices.
  Actions decide(Seed seed = std::nullopt);
  /// Begins a new episode, by clearing the memory.
  void reset();

  /// The first thing that went wrong, or empty: a damaged file, spaces that do not fit, or a bad observation.
  const std::string& error() const;
  /// Why the policy may not act as it was trained to, such as an action with other bounds.
  const std::vector<std::string>& warnings() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace envbridge
