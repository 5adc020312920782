// Turns each command into the user's callbacks, and what they give into a tick. It does no I/O.
//
// The engine owns the loop, so a command that needs steps is left half done: `is_advancing` until enough calls of
// `advanced` have come.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "arena_runner.h"
#include "planned.h"

namespace envbridge::detail {

class CommandExecutor {
 public:
  CommandExecutor(Simulator& simulator, std::function<double()> clock);

  /// The first thing that the user's code did wrong, or empty.
  const std::string& fault() const;
  /// The layout of planned frames, or none if some leaf has no fixed size.
  std::optional<Plan> plan() const;
  /// Whether a command can be carried out now. If not, `problem` says how the server is at fault.
  bool accepts(const Response& command, std::string& problem) const;
  /// Begins a Reset or Step, whose events go to `tick`.
  void begin(const Response& command);
  void advanced(std::optional<double> seconds);
  bool is_advancing() const { return is_advancing_; }
  bool is_driven() const { return is_driven_; }
  Tick& tick() { return context_.tick; }
  const BehaviorRunners& runners() const { return runners_; }
  const std::vector<Arena>& arenas() const { return context_.arenas; }
  /// The tick has been sent.
  void end_tick();
  /// Call this in every frame. In real time, it stops everything once an action has expired.
  void watch();
  void set_parameters(const Response& command);
  /// Nobody is driving until everything is reset.
  void release();

 private:
  template <class Visitor>
  void each_slot(Visitor visit);
  bool accepts(const Targets& targets) const;
  void reset_everything(const Response& command);
  void reset(const Targets& targets, const Value& options);
  void begin_step(const Response& step);
  bool act(const Response& step);
  void abandon(const Targets& targets);
  void truncate(const Targets& targets);
  void judge();
  void judge_and_hold();
  void catch_up();
  void settle();
  void proceed();
  void report(BehaviorRunner::Rows rows);
  Targets take_ended();
  void stop_moving();
  void expire();
  void stop_if_idle();
  double oldest_action() const;

  Simulator& simulator_;
  std::function<double()> clock_;
  Context context_;
  BehaviorRunners runners_;
  ArenaRunner arenas_;
  bool is_driven_ = false, is_advancing_ = false;

  // What is left of the command in hand.
  Targets to_reset_;
  int settling_steps_left_ = 0;
  bool is_settling_ = false, restarts_ = false;

  /// In real time: an action has been given since `safe_stop` last ran.
  bool is_moving_ = false;
};

template <class Visitor>
void CommandExecutor::each_slot(Visitor visit) {
  for (const auto& runner : runners_) {
    for (Slot& slot : runner->population().slots()) visit(slot);
  }
}

}  // namespace envbridge::detail
