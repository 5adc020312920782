// Who is in a behavior's slots, and what they have earned.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "envbridge/behavior.h"
#include "tick.h"

namespace envbridge::detail {

/// Terminated beats truncated beats running.
inline Completion combine(Completion own, Completion imposed) {
  if (imposed == Completion::kRunning || own == Completion::kTerminated || own == Completion::kBoth) return own;
  return imposed == Completion::kTruncated ? imposed : Completion::kTerminated;
}

/// Engines use FLT_MAX for "not set", so a reward that large is a bug.
inline bool is_valid_reward(double reward) { return std::fabs(reward) < static_cast<double>(FLT_MAX); }

/// An agent's episode, as the server knows it.
struct Slot {
  /// Earned since the last row.
  double owed = 0;
  double last_reward = 0, seconds = 0;
  std::int64_t steps = 0;
  /// The agent's own, and the one that a limit or its arena puts on its next row.
  Completion completion = Completion::kRunning, imposed = Completion::kRunning;
  bool present = false, live = false, asking = false;
  /// It has had no row yet.
  bool unseen = false;
  /// It began in this tick, so it has earned nothing yet.
  bool fresh = false;
  /// A reward and a completion have been asked for.
  bool judged = false;
  /// Its final row cannot wait for its next decision: its arena ended, or its request got no action.
  bool cut_short = false;
  /// Its final row is in the tick that is being built.
  bool just_ended = false;
  /// In local play: a policy has chosen the action for its request.
  bool has_policy_action = false;
  /// In real time: an action was given in this episode and is in force; or was, until it expired.
  bool driven = false, expired = false;

  void begin();
  void end();
  void impose(Completion ending);
  /// An action that comes after this is too late.
  void expire();
};

/// The user may add and remove agents inside any callback, even one that is looping over them.
/// So occupancy changes at once, while the slots change only in `flush`, between callbacks.
class Population {
 public:
  enum class Kind : std::uint8_t { kAdded, kRemoved, kReset };
  struct Change {
    Kind kind;
    int agent;
    Completion completion = Completion::kRunning;
    double reward = 0;
  };
  struct Occupancy {
    bool occupied = false;
    /// It was occupied when the Client was made.
    bool at_first = false;
    /// The SDK is about to call reset for it, so adding it need not.
    bool reset_is_coming = true;
    /// `slots` still describes an earlier agent.
    bool changed = false;
  };

  explicit Population(const BehaviorSpec& spec);

  int capacity() const { return static_cast<int>(slots_.size()); }
  Slot& operator[](int agent) { return slots_[static_cast<std::size_t>(agent)]; }
  std::vector<Slot>& slots() { return slots_; }
  Occupancy& occupancy(int agent) { return occupancy_[static_cast<std::size_t>(agent)]; }
  bool has_changes() const { return !changes_.empty(); }

  void remember_first();
  /// The SDK is about to reset every agent: those that are there, or with `restores` those that were at first.
  void expect_resets(bool restores);
  void change(const Change& change);
  void drop_changes();
  /// Applies the changes, and adds them to the tick with any reward that would otherwise be lost.
  /// With `only_removals`, newcomers wait for `admit`, so that no amount of coming and going can fill a tick.
  void flush(std::size_t behavior, Tick& tick, bool only_removals);
  void admit();

 private:
  std::vector<Change> apply_changes(bool only_removals);
  Change apply(Change change);

  std::vector<Slot> slots_;
  std::vector<Occupancy> occupancy_;
  std::vector<Change> changes_;
};

/// Writes an AgentsAdded, AgentsRemoved or AgentsReset event. The changes are of one kind, with no agent twice.
void write_changes(Tick& tick, std::size_t behavior, Span<const Population::Change> changes);

}  // namespace envbridge::detail
