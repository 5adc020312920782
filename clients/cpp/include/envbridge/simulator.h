#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "envbridge/behavior.h"

namespace envbridge {

using Labels = std::vector<std::pair<std::string, std::string>>;

/// A setting that the trainer can change while the simulator runs.
struct Parameter {
  std::string name;
  /// A flag, integer, number or text. Its kind is the parameter's.
  Value default_value;
  std::optional<double> low = {};
  std::optional<double> high = {};
  std::string description = {};
  /// If there are any, the only values allowed.
  std::vector<Value> choices = {};
};

/// A place in every arena. If the roster has k seats of a behavior, seat j of arena a is that behavior's agent
/// a * k + j.
struct Seat {
  std::string name;
  std::string behavior = "agent";
  std::string team = {};
};

/// What a simulator declares. Set these before making the Client.
struct SimulatorSpec {
  /// Shown in errors and reports.
  std::string name = "simulator";
  /// For environments to claim it by.
  Labels labels;
  std::vector<Parameter> parameters;
  /// The kinds of agent, if there are several; they must outlive the Client. With none, the simulator is its own.
  std::vector<Behavior*> behaviors;
  /// Simulated seconds in one step; 0 if unknown.
  double step_duration = 0;
  /// Limits on an episode, which the server enforces; 0 for none.
  std::uint32_t max_episode_steps = 0;
  double max_episode_seconds = 0;
  /// How many steps run after a reset before the new episode is first observed.
  int settling_steps = 0;
  /// False if some agents cannot be reset between steps while the others stay as they are.
  bool partial_resets = true;
  /// "rgb_array", "ansi", or both.
  std::vector<std::string> render_modes;
  /// True if actions move something real, so that tools send no random ones unasked.
  bool hardware = false;
  /// Set this if the world runs in real time: the seconds for which an action stays in force.
  std::optional<double> action_timeout;

  /// An arena is a group of agents with one shared episode.
  int arena_count = 0;
  std::vector<Seat> roster;
  /// The space of an arena's global state, if it has one.
  Space state_space;

  /// True if every behavior overrides `player_action`, so that `envbridge record` can record a demonstration.
  bool has_player = false;
};

/// A world with agents in it.
///
/// In each step the Client calls `act` for the agents that asked, and your loop moves the world. Then the Client calls
/// `reward` and `completion` for every running agent, and `observe` for those that report.
class Simulator : public Behavior, public SimulatorSpec {
 public:
  /// Runs first when everything is reset, before each arena's and each agent's reset. Except in real time, the
  /// agents that were there when the Client was made are there again, and no others.
  virtual void reset_world(Seed seed, const Value& options);
  /// The trainer has set the parameters in this map.
  virtual void on_parameters(const Value& changed);
  /// Nobody is driving any more, because the trainer let go or the connection ended.
  virtual void on_release();
  /// Cancel every action, and stay safe until `act` is next called. It runs before `on_release`. In real time, where
  /// you must override it, it also runs when an action expires, when the last episode with an action ends, and before a
  /// reset of everything. Expiry is looked for in the Client's `poll`, `wait` and `advanced`, so this is at most one
  /// cycle late. It cannot run while your loop is stuck, so keep the drive's own watchdog.
  virtual void safe_stop();
  /// In real time: whether a reset has finished. It is asked in every cycle until it has, so a reset need not block.
  virtual bool is_ready();
  /// For one of `render_modes`: a picture of the world, or of each arena or agent. A picture is a uint8 Tensor
  /// [height, width, 3], or text.
  virtual std::vector<Value> render(std::string_view mode);

  // With arenas, the first two are needed.

  /// Begins a new episode in the arena. Every seat has just been filled; remove any that start empty.
  virtual void reset_arena(int arena, Seed seed, const Value& options);
  /// Whether the arena's episode has ended, which ends those of all its members.
  virtual Completion arena_completion(int arena);
  /// With a `state_space`.
  virtual void arena_state(int arena, Writer& state);
  /// What each team earned in the step that just ran, in the order that the roster names teams. Each starts as 0.
  virtual void team_rewards(int arena, Span<double> rewards);
  virtual void arena_info(int arena, const Info& row);

  // The same for many arenas, with a row for each.

  virtual void reset_arena_batch(Ids arenas, Span<const Seed> seeds, const Value& options);
  virtual void arena_completion_batch(Ids arenas, Span<Completion> completions);
  virtual void arena_state_batch(Ids arenas, Writer& states);
  virtual void team_rewards_batch(Ids arenas, Span<double> rewards);
  virtual void arena_info_batch(Ids arenas, const Info& rows);

  /// A parameter's current value.
  Value parameter(std::string_view parameter_name) const;

 private:
  friend class detail::CommandExecutor;
  void set_parameters(const Value& changed);

  /// Null where the default holds.
  std::vector<Value> parameter_values_;
};

}  // namespace envbridge
