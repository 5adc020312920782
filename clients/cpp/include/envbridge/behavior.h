#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "envbridge/rows.h"
#include "envbridge/space.h"

namespace envbridge {

namespace detail {
class BehaviorRunner;
class CommandExecutor;
class Population;
struct Slot;
}  // namespace detail

enum class Completion : std::uint8_t {
  kRunning = 0,
  /// The task ended, well or badly.
  kTerminated = 1,
  /// The episode was cut short.
  kTruncated = 2,
  /// Terminated in the very step that the simulator's own limit was reached.
  kBoth = 3,
};

/// Agents or arenas.
using Ids = Span<const int>;
/// With none, go on with the random numbers that you have. 0 is a seed.
using Seed = std::optional<std::uint64_t>;

/// What a behavior declares. Set these before adding agents or making the Client.
struct BehaviorSpec {
  std::string behavior_name = "agent";
  Space observation_space;
  Space action_space;
  /// The most agents at once.
  int capacity = 1;
  /// How many slots, from 0, are filled at first, and again whenever everything is reset. The default is all.
  std::optional<int> initial_agents;
  /// Whether `mask` is called.
  bool has_masks = false;
};

/// A kind of agent. An agent is the number of its slot, from 0 to `capacity` - 1.
///
/// Override each callback for one agent (`observe`) or for many (`observe_batch`); the forms can be mixed. They run
/// on the thread that calls the Client. A Simulator is its own behavior, so only a world with several kinds of agent
/// needs this class.
class Behavior : public BehaviorSpec {
 public:
  Behavior();
  Behavior(const Behavior&) = delete;
  Behavior& operator=(const Behavior&) = delete;
  virtual ~Behavior();

  // Every behavior has these. For agents in arenas, only the first two are needed.

  virtual void observe(int agent, Writer& observation);
  /// Takes the agent's next action. It stays in force until another comes.
  virtual void act(int agent, const Actions& action);
  /// What the agent earned in the step that just ran. It is asked once after each.
  /// NaN, an infinity and FLT_MAX are mistakes, even with the trainer's on_invalid="truncate".
  virtual double reward(int agent);
  virtual Completion completion(int agent);
  /// Begins a new episode. `options` is a map; ignore the fields that you don't know.
  virtual void reset(int agent, Seed seed, const Value& options);

  // These are optional.

  /// With `has_masks`: for each discrete or multi-discrete leaf, a flag for each choice, true where it is allowed.
  virtual void mask(int agent, Writer& allowed);
  virtual void info(int agent, const Info& row);
  /// Whether the agent wants an action now. If not, it has no row and its rewards add up.
  virtual bool deciding(int agent);
  /// In real time: the action that was really in force. Override it if you limit or change the one that was given.
  virtual void applied_action(int agent, const Actions& given, Writer& applied);
  /// In a demonstration, or for a player in local play: the action that is chosen now. `act` is then called with it.
  virtual void player_action(int agent, Writer& action);
  /// In local play: whether `player_action` chooses the agent's next action in place of the policy.
  virtual bool is_player(int agent);

  // The same for many agents, with a row for each.

  virtual void observe_batch(Ids agents, Writer& observations);
  virtual void act_batch(Ids agents, const Actions& actions);
  /// Every reward must be set.
  virtual void reward_batch(Ids agents, Span<double> rewards);
  /// Each completion starts as kRunning.
  virtual void completion_batch(Ids agents, Span<Completion> completions);
  virtual void reset_batch(Ids agents, Span<const Seed> seeds, const Value& options);
  virtual void mask_batch(Ids agents, Writer& allowed);
  virtual void info_batch(Ids agents, const Info& rows);
  /// Each flag starts as true.
  virtual void deciding_batch(Ids agents, Span<bool> flags);
  virtual void player_action_batch(Ids agents, Writer& actions);

  // What a simulator can do at any time, in a callback or outside one.

  /// The ids of the agents that are there.
  std::vector<int> agent_ids() const;
  bool has_agent(int agent) const;
  /// Adds an agent in this slot, or in the lowest free one, and returns its id. `reset` is called for it.
  /// If that slot is not free, or none is, it fails and returns -1.
  ///
  /// A reset of everything brings back the agents that were there when the Client was made, and no others. So add
  /// agents before that, or in `reset_world`. In real time a reset leaves them as they are, and one that is added
  /// between commands begins its episode at the next.
  int add_agent(std::optional<int> slot = std::nullopt);
  /// Removes an agent, with a last reward. A death is kTerminated; with kRunning, the episode is truncated.
  void remove_agent(int agent, Completion ending = Completion::kRunning, double final_reward = 0);
  /// Begins a new episode for an agent now. One that is under way is truncated.
  void restart_agent(int agent);
  /// Simulated seconds since the agent's episode began.
  double episode_time(int agent) const;
  /// How many actions the agent has been given in this episode.
  std::int64_t episode_steps(int agent) const;
  /// The agent's latest reward, if it has had one in this episode.
  std::optional<double> last_reward(int agent) const;
  /// The agent's latest completion, limits included, if it has had one in this episode.
  std::optional<Completion> last_completion(int agent) const;
  /// In place of an exception: the trainer gets this error and no data from the step, and the Client stops.
  /// A callback must not throw.
  void fail(std::string_view message) const;

 private:
  friend class Simulator;
  friend class detail::BehaviorRunner;
  friend class detail::CommandExecutor;
  detail::Population& population() const;
  bool require_agent(int agent) const;
  const detail::Slot& history(int agent) const;
  void require_override(const char* callback) const;
  void reset_now(int agent);

  mutable std::unique_ptr<detail::Population> population_;
  mutable std::string fault_;
  /// Slots below this are in arenas.
  int seated_ = 0;
};

}  // namespace envbridge
