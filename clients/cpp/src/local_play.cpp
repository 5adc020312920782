#include "local_play.h"

#include <algorithm>
#include <random>
#include <utility>

#include "policy/network.h"
#include "text.h"

namespace envbridge::detail {
namespace {

/// Sums of step durations fall a rounding error short of the limit that they are meant to meet.
constexpr double kTimeTolerance = 1 - 1e-9;

std::uint64_t fresh_seed() {
  std::random_device random;
  const std::uint64_t high = random();
  return high << 32 | random();
}

/// Null if a player plays it.
const ExportedPolicy* policy_of(const std::string& behavior, const Options& options) {
  for (const auto& [name, policy] : options.policies) {
    if (name == behavior) return &policy;
  }
  return options.policy ? &*options.policy : nullptr;
}

}  // namespace

LocalPlay::LocalPlay(const SimulatorSpec& spec, CommandExecutor& executor, const Options& options, std::string& fault)
    : spec_(spec),
      executor_(executor),
      seed_(options.seed),
      step_seconds_(spec.step_duration),
      arenas_(executor.arenas().size()) {
  const BehaviorRunners& runners = executor.runners();
  for (const auto& entry : options.policies) {
    const auto is_named = [&entry](const auto& runner) { return runner->name() == entry.first; };
    if (std::any_of(runners.begin(), runners.end(), is_named)) continue;
    blame(fault, {"`policies` names the behavior '", entry.first, "', which the simulator does not have"});
  }
  const std::uint64_t noise_seed = seed_ ? *seed_ : fresh_seed();
  for (const auto& runner : runners) {
    agent_seconds_.emplace_back(runner->population().slots().size());
    const Seed sampling = options.sample_actions ? Seed(random_bits(noise_seed, agent_seconds_.size())) : Seed();
    if (const ExportedPolicy* policy = policy_of(runner->name(), options)) runner->use_policy(*policy, sampling);
  }
}

Response LocalPlay::next_command() {
  is_stepping_ = std::exchange(has_begun_, true);
  if (!is_stepping_) return first_reset();
  Response step;
  step.kind = Response::Kind::kStep;
  // Like a demonstration, it brings no actions.
  step.demonstration = true;
  for (std::size_t behavior = 0; behavior < agent_seconds_.size(); ++behavior) order_agents(behavior, step);
  for (int arena = 0; arena < static_cast<int>(arenas_.size()); ++arena) order_arena(arena, step);
  resetting_ = step.reset;
  return step;
}

/// Seeds count up through the slots of one behavior after another. An arena takes that of its first slot.
Response LocalPlay::first_reset() const {
  Response reset;
  reset.kind = Response::Kind::kReset;
  reset.everything = true;
  reset.seed = seed_;
  if (!seed_) return reset;
  std::uint64_t first = *seed_;
  for (const auto& runner : executor_.runners()) {
    const auto seed_of = [first](int slot) { return first + static_cast<unsigned>(slot); };
    Chosen alone;
    alone.behavior = reset.reset.agents.size();
    for (int agent = runner->seated(); agent < runner->population().capacity(); ++agent)
      alone.add(agent, seed_of(agent));
    reset.reset.agents.push_back(std::move(alone));
    if (runner->seats() > 0 && reset.reset.arenas.ids.empty()) {
      for (int arena = 0; arena < spec_.arena_count; ++arena)
        reset.reset.arenas.add(arena, seed_of(arena * runner->seats()));
    }
    first += runner->population().slots().size();
  }
  return reset;
}

/// Of the agents on their own. A member's limit is its arena's.
void LocalPlay::order_agents(std::size_t behavior, Response& step) const {
  const BehaviorRunner& runner = *executor_.runners()[behavior];
  Chosen reset;
  Chosen truncate;
  reset.behavior = truncate.behavior = behavior;
  for (int agent = runner.seated(); agent < runner.population().capacity(); ++agent) {
    const Slot& slot = runner.population()[agent];
    // Naming an agent only with its last action lets that run until it would next decide.
    const bool has_last_action = slot.asking && is_out_of_steps(slot.steps + 1);
    const bool is_late = is_out_of_time(agent_seconds_[behavior][static_cast<std::size_t>(agent)]);
    if (slot.live && (has_last_action || is_late)) truncate.add(agent);
    if (slot.present && !slot.live) reset.add(agent);
  }
  if (!reset.ids.empty()) step.reset.agents.push_back(std::move(reset));
  if (!truncate.ids.empty()) step.truncate.agents.push_back(std::move(truncate));
}

void LocalPlay::order_arena(int arena, Response& step) {
  ArenaEpisode& episode = arenas_[static_cast<std::size_t>(arena)];
  if (!executor_.arenas()[static_cast<std::size_t>(arena)].live) return step.reset.arenas.add(arena);
  bool has_member = false;
  bool has_request = false;
  for (const auto& runner : executor_.runners()) {
    for (const Slot& member : runner->members(arena)) {
      has_member |= member.live;
      has_request |= member.asking;
    }
  }
  // An arena takes a step when a member does. Once all have gone, every tick is one, or no limit would come.
  if (has_request || (episode.had_member && !has_member)) ++episode.steps;
  episode.had_member |= has_member;
  if (is_out_of_steps(episode.steps) || is_out_of_time(episode.seconds)) step.truncate.arenas.add(arena);
}

bool LocalPlay::is_out_of_steps(std::int64_t steps) const {
  return spec_.max_episode_steps > 0 && steps >= spec_.max_episode_steps;
}

bool LocalPlay::is_out_of_time(double seconds) const {
  return spec_.max_episode_seconds > 0 && seconds >= spec_.max_episode_seconds * kTimeTolerance - step_seconds_;
}

void LocalPlay::note_tick() {
  const double elapsed = executor_.tick().elapsed;
  for (std::size_t behavior = 0; behavior < agent_seconds_.size(); ++behavior) {
    double* seconds = agent_seconds_[behavior].data();
    for (const Slot& slot : executor_.runners()[behavior]->population().slots()) {
      *seconds = slot.fresh ? 0 : *seconds + elapsed;
      ++seconds;
    }
  }
  for (ArenaEpisode& episode : arenas_) episode.seconds += is_stepping_ ? elapsed : 0;
  for (const int arena : resetting_.arenas.ids) arenas_[static_cast<std::size_t>(arena)] = {};
  if (spec_.step_duration > 0 || !is_stepping_ || elapsed == 0) return;
  // The next step will take as long as this one, unless settling after a reset made this one longer.
  const bool may_have_settled = !resetting_.empty() && step_seconds_ > 0;
  step_seconds_ = may_have_settled ? std::min(elapsed, step_seconds_) : elapsed;
}

}  // namespace envbridge::detail
