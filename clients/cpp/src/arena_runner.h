// Calls a simulator's arena callbacks, checks what they give, and writes the arenas' events.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "behavior_runner.h"

namespace envbridge::detail {

using BehaviorRunners = std::vector<std::unique_ptr<BehaviorRunner>>;

/// It may hold no arenas.
class ArenaRunner {
 public:
  ArenaRunner(Simulator& simulator, const BehaviorRunners& runners, Context& context, std::string& fault);

  int count() const { return static_cast<int>(arenas_.size()); }
  bool has_text() const { return states_ && states_->has_text(); }
  void abandon(int id);
  void truncate(Ids ids);
  /// An action has expired, which truncates every arena.
  void expire();
  /// Fills every seat, and lets the user set the arenas up.
  void prepare(const Chosen& chosen, const Value& options);
  void reset(const Chosen& chosen, const Value& options);
  /// Adds the rows of the arenas that a step has moved. They go before their members' events.
  void judge();
  /// For rows that `judge` wrote and that are being taken out of the tick: their rewards are still owed.
  void take_back_rows();
  bool has_new_endings() const { return has_new_endings_; }
  void report_first();
  /// The arenas that have ended since the last call.
  Chosen take_ended();

 private:
  Arena& arena(int id) { return arenas_[static_cast<std::size_t>(id)]; }
  double* owed(int id) { return &owed_[static_cast<std::size_t>(id) * teams_]; }
  void select(bool unseen);
  void collect_rewards();
  void end(int id, Completion completion);
  void pay_back(const Tick::HeldRow& row);
  void hold_rows();
  /// Writes these of the rows in hand, and returns the place of their rewards.
  Extent write_batch(std::size_t first, std::size_t count);

  Simulator& simulator_;
  const BehaviorRunners& runners_;
  Context& context_;
  std::string& fault_;
  std::optional<Layout> states_;
  std::vector<Arena>& arenas_;
  std::size_t teams_ = 0;
  std::vector<double> owed_;
  bool has_new_endings_ = false;
  // The rows in hand.
  std::vector<int> ids_;
  std::vector<double> rewards_;
  std::vector<Completion> completions_;
};

}  // namespace envbridge::detail
