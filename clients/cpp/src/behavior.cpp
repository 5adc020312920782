#include "envbridge/behavior.h"

#include "action_table.h"
#include "column_filler.h"
#include "population.h"
#include "text.h"

namespace envbridge {

using ChangeKind = detail::Population::Kind;

Behavior::Behavior() = default;

Behavior::~Behavior() = default;

void Behavior::observe(int /*agent*/, Writer& /*observation*/) { require_override("observe"); }

void Behavior::act(int /*agent*/, const Actions& /*action*/) { require_override("act"); }

double Behavior::reward(int agent) {
  if (agent >= seated_) require_override("reward");
  return 0;
}

Completion Behavior::completion(int agent) {
  if (agent >= seated_) require_override("completion");
  return Completion::kRunning;
}

void Behavior::reset(int agent, Seed /*seed*/, const Value& /*options*/) {
  if (agent >= seated_) require_override("reset");
}

void Behavior::mask(int /*agent*/, Writer& /*allowed*/) { require_override("mask"); }

void Behavior::info(int /*agent*/, const Info& /*row*/) {}

bool Behavior::deciding(int /*agent*/) { return true; }

void Behavior::applied_action(int /*agent*/, const Actions& given, Writer& applied) {
  given.table_->write_row(given.first_, applied.filler_);
}

void Behavior::player_action(int /*agent*/, Writer& /*action*/) { require_override("player_action"); }

bool Behavior::is_player(int /*agent*/) { return false; }

void Behavior::observe_batch(Ids agents, Writer& observations) {
  for (const int agent : agents) {
    observe(agent, observations);
    observations.filler_.end_row("agent", agent);
  }
}

void Behavior::act_batch(Ids agents, const Actions& actions) {
  for (std::size_t row = 0; row < agents.size(); ++row) {
    if (!population().occupancy(agents[row]).changed) act(agents[row], actions[row]);
  }
}

void Behavior::reward_batch(Ids agents, Span<double> rewards) {
  for (std::size_t row = 0; row < agents.size(); ++row) {
    rewards[row] = population().occupancy(agents[row]).changed ? 0 : reward(agents[row]);
  }
}

void Behavior::completion_batch(Ids agents, Span<Completion> completions) {
  for (std::size_t row = 0; row < agents.size(); ++row) {
    if (!population().occupancy(agents[row]).changed) completions[row] = completion(agents[row]);
  }
}

void Behavior::reset_batch(Ids agents, Span<const Seed> seeds, const Value& options) {
  for (std::size_t row = 0; row < agents.size(); ++row) reset(agents[row], seeds[row], options);
}

void Behavior::mask_batch(Ids agents, Writer& allowed) {
  for (const int agent : agents) {
    mask(agent, allowed);
    allowed.filler_.end_row("agent", agent);
  }
}

void Behavior::info_batch(Ids agents, const Info& rows) {
  for (std::size_t row = 0; row < agents.size(); ++row) info(agents[row], rows[row]);
}

void Behavior::deciding_batch(Ids agents, Span<bool> flags) {
  for (std::size_t row = 0; row < agents.size(); ++row) flags[row] = deciding(agents[row]);
}

void Behavior::player_action_batch(Ids agents, Writer& actions) {
  for (const int agent : agents) {
    player_action(agent, actions);
    actions.filler_.end_row("player_action of agent", agent);
  }
}

std::vector<int> Behavior::agent_ids() const {
  std::vector<int> agents;
  for (int agent = 0; agent < population().capacity(); ++agent) {
    if (has_agent(agent)) agents.push_back(agent);
  }
  return agents;
}

bool Behavior::has_agent(int agent) const {
  return agent >= 0 && agent < population().capacity() && population().occupancy(agent).occupied;
}

int Behavior::add_agent(std::optional<int> slot) {
  int agent = slot.value_or(0);
  while (!slot && has_agent(agent)) ++agent;
  if (agent < 0 || agent >= population().capacity() || has_agent(agent)) {
    detail::blame(fault_, {"cannot add an agent to behavior '", behavior_name,
                           "': ", slot ? detail::join({"slot ", agent, " is not free"}) : "no slot is free",
                           " (capacity ", population().capacity(),
                           "). Raise capacity, or set initial_agents (every slot starts filled without it)"});
    return -1;
  }
  population().change({ChangeKind::kAdded, agent});
  reset_now(agent);
  return agent;
}

void Behavior::remove_agent(int agent, Completion ending, double final_reward) {
  if (!require_agent(agent)) return;
  if (!detail::is_valid_reward(final_reward)) {
    detail::blame(fault_, {"the last reward of agent ", agent, " of behavior '", behavior_name, "' is ", final_reward});
  }
  population().change({ChangeKind::kRemoved, agent, ending, final_reward});
}

void Behavior::restart_agent(int agent) {
  if (!require_agent(agent)) return;
  population().change({ChangeKind::kReset, agent});
  reset_now(agent);
}

double Behavior::episode_time(int agent) const { return history(agent).seconds; }

std::int64_t Behavior::episode_steps(int agent) const { return history(agent).steps; }

std::optional<double> Behavior::last_reward(int agent) const {
  const detail::Slot& slot = history(agent);
  return slot.judged ? std::optional(slot.last_reward) : std::nullopt;
}

std::optional<Completion> Behavior::last_completion(int agent) const {
  const detail::Slot& slot = history(agent);
  return slot.judged ? std::optional(slot.completion) : std::nullopt;
}

void Behavior::fail(std::string_view message) const {
  detail::blame(fault_, {message.empty() ? "the simulator called fail()" : message});
}

detail::Population& Behavior::population() const {
  if (!population_) population_ = std::make_unique<detail::Population>(*this);
  return *population_;
}

bool Behavior::require_agent(int agent) const {
  if (has_agent(agent)) return true;
  detail::blame(fault_, {"agent ", agent, " of behavior '", behavior_name, "' is not there"});
  return false;
}

const detail::Slot& Behavior::history(int agent) const {
  static const detail::Slot none;
  return require_agent(agent) && !population().occupancy(agent).changed ? population()[agent] : none;
}

void Behavior::require_override(const char* callback) const {
  detail::blame(fault_, {"behavior '", behavior_name, "' must override ", callback, " or ", callback, "_batch"});
}

void Behavior::reset_now(int agent) {
  const Seed none;
  if (!population().occupancy(agent).reset_is_coming) reset_batch({&agent, 1}, {&none, 1}, Value::map({}));
}

}  // namespace envbridge
