// Stands in for the trainer when a simulator plays on exported policies.
//
// It gives the commands that the server would give with NEXT_STEP autoreset, so a policy plays the game that it learnt.
#pragma once

#include <vector>

#include "envbridge/client.h"
#include "executor.h"

namespace envbridge::detail {

class LocalPlay {
 public:
  /// Gives each behavior its policy. The spec and the executor must outlive it.
  LocalPlay(const SimulatorSpec& spec, CommandExecutor& executor, const Options& options, std::string& fault);

  /// A reset of everything, and then steps.
  Response next_command();
  /// Call this when a command is done, before the executor ends its tick.
  void note_tick();

 private:
  /// What the server counts for an arena's episode.
  struct ArenaEpisode {
    std::int64_t steps = 0;
    double seconds = 0;
    bool had_member = false;
  };

  Response first_reset() const;
  void order_agents(std::size_t behavior, Response& step) const;
  void order_arena(int arena, Response& step);
  bool is_out_of_steps(std::int64_t steps) const;
  bool is_out_of_time(double seconds) const;

  const SimulatorSpec& spec_;
  CommandExecutor& executor_;
  Seed seed_;
  bool has_begun_ = false;
  bool is_stepping_ = false;
  /// What the step in hand resets.
  Targets resetting_;
  /// How long the next step is expected to take.
  double step_seconds_;
  /// For each behavior and slot. Unlike a Slot's own, they leave out the settling before an episode's first row.
  std::vector<std::vector<double>> agent_seconds_;
  std::vector<ArenaEpisode> arenas_;
};

}  // namespace envbridge::detail
