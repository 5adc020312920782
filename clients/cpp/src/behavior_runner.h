// Calls one behavior's callbacks, checks what they give, and writes its events.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "action_log.h"
#include "envbridge/simulator.h"
#include "local_actions.h"
#include "population.h"
#include "response.h"

namespace envbridge::detail {

struct Arena {
  bool live = false, unseen = false, truncated = false, expired = false, just_ended = false;
};

/// What the parts of a CommandExecutor share.
struct Context {
  Tick tick;
  std::vector<Arena> arenas;
  /// In real time: the clock's reading.
  double now = 0;
  /// In real time: the tick will not be sent after this cycle, so it must not grow with each one.
  bool is_holding = false;
  /// The latest step was a demonstration's, so rows say which actions were chosen.
  bool reports_actions = false;
};

class BehaviorRunner {
 public:
  enum class Rows : std::uint8_t {
    kFinal,
    /// Of the agents that have had no row, when no time has passed for the others.
    kFirst,
    kFinalAndDeciding,
  };

  BehaviorRunner(Behavior& behavior, std::size_t index, const SimulatorSpec& spec, Context& context);

  const std::string& name() const { return behavior_.behavior_name; }
  Population& population() const { return population_; }
  const std::string& fault() const { return behavior_.fault_; }
  const Layout& actions() const { return layouts_.actions; }
  bool has_text() const { return layouts_.observations.has_text() || layouts_.actions.has_text(); }
  /// In each arena.
  int seats() const { return seats_; }
  /// Slots below this are in arenas.
  int seated() const { return behavior_.seated_; }
  Span<Slot> members(int arena) const;
  /// Seat j of an arena gets the arena's seed + j.
  Chosen members(const Chosen& arenas) const;
  double oldest_action() const { return log_ ? log_->oldest_action() : kInfinity; }

  /// Applies what the user has changed, and adds its events.
  void flush();
  /// Forgets every episode, and adds the agents that are there.
  void start_over();
  /// Tells the server that those that are there are reset, and begins their episodes.
  void reset(const Chosen& chosen, const Value& options);
  /// Begins the episodes of those that are there.
  void begin(const Chosen& chosen, const Value& options);
  /// Whether the batch fits this behavior. If not, `problem` says why.
  bool accepts(const ActionBatch& batch, std::string& problem);
  /// Returns whether any agent took an action.
  bool act(const ActionBatch& batch);
  /// For local play. With a seed, actions are drawn.
  void use_policy(const ExportedPolicy& policy, Seed sampling) { local_.use_policy(policy, sampling); }
  const std::vector<std::string>& warnings() const { return local_.warnings(); }
  /// For a step that brings no actions: has the player choose for each request that no policy has answered.
  void ask_player();
  /// Gives every request the action that was chosen here. Returns whether there was any.
  bool act_as_chosen();
  void end_demonstration() { local_.forget_actions(); }
  void pass_time(double seconds);
  /// Asks for rewards and completions after a step.
  void judge();
  void report(Rows rows);
  /// The agents on their own whose final rows are in this tick.
  Chosen just_ended() const;

 private:
  template <class Condition>
  void select(Condition condition);
  void read_ids(const ActionBatch& batch);
  bool act_on_incoming();
  void keep_deciding(bool any_ends);
  void collect_rewards();
  void collect_completions();
  void write_batch();
  void close_rows();
  ColumnFiller write_columns(const Layout& layout, void (Behavior::*callback)(Ids, Writer&), int field);

  Behavior& behavior_;
  std::size_t index_;
  Context& context_;
  Population& population_;
  BehaviorLayouts layouts_;
  ActionTable incoming_;
  LocalActions local_;
  std::optional<ActionLog> log_;
  int seats_ = 0;
  // The rows in hand. They are members only so that a step allocates nothing for them.
  std::vector<int> ids_, undecided_;
  std::vector<double> rewards_;
  std::vector<Completion> completions_;
  std::unique_ptr<bool[]> flags_;  // std::vector<bool> holds no bools.
};

template <class Condition>
void BehaviorRunner::select(Condition condition) {
  ids_.resize(population_.slots().size());
  int* next = ids_.data();
  int agent = 0;
  for (const Slot& slot : population_.slots()) {
    *next = agent++;
    next += condition(slot) ? 1 : 0;
  }
  ids_.resize(static_cast<std::size_t>(next - ids_.data()));
}

}  // namespace envbridge::detail
