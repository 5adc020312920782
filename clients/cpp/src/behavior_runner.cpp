#include "behavior_runner.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "text.h"

namespace envbridge::detail {

BehaviorRunner::BehaviorRunner(Behavior& behavior, std::size_t index, const SimulatorSpec& spec, Context& context)
    : behavior_(behavior),
      index_(index),
      context_(context),
      population_(behavior.population()),
      layouts_(behavior, behavior.fault_),
      incoming_(layouts_.actions, behavior.fault_),
      local_(behavior, population_, layouts_, behavior.fault_),
      flags_(new bool[population_.slots().size()]) {
  for (const Seat& seat : spec.roster) seats_ += seat.behavior == behavior.behavior_name ? 1 : 0;
  const std::int64_t needed = std::max<std::int64_t>(std::int64_t{seats_} * spec.arena_count, 1);
  if (behavior.capacity < needed) {
    blame(behavior.fault_,
          {part_of("capacity", behavior), " is ", behavior.capacity, ", but it needs at least ", needed});
  } else if (behavior.capacity != population_.capacity()) {
    blame(behavior.fault_, {part_of("capacity", behavior), " was changed after its agents were first used"});
  } else if (behavior.initial_agents.value_or(0) < 0 || behavior.initial_agents > behavior.capacity) {
    blame(behavior.fault_, {part_of("initial_agents", behavior), " must be from 0 to the capacity"});
  } else {
    behavior.seated_ = seats_ * spec.arena_count;
  }
  population_.remember_first();
  if (spec.action_timeout) log_.emplace(behavior, population_, layouts_.actions, behavior.fault_);
}

Span<Slot> BehaviorRunner::members(int arena) const {
  return {&population_[arena * seats_], static_cast<std::size_t>(seats_)};
}

Chosen BehaviorRunner::members(const Chosen& arenas) const {
  Chosen chosen;
  for (std::size_t row = 0; row < arenas.ids.size(); ++row) {
    const Seed& seed = arenas.seeds[row];
    for (int seat = 0; seat < seats_; ++seat) {
      chosen.add(arenas.ids[row] * seats_ + seat,
                 seed ? Seed((*seed + static_cast<unsigned>(seat)) & INT64_MAX) : Seed());
    }
  }
  return chosen;
}

void BehaviorRunner::flush() {
  if (!population_.has_changes()) return;
  population_.flush(index_, context_.tick, context_.is_holding);
  // Agents that join an arena that is over wait for its reset.
  for (int agent = 0; agent < seated(); ++agent) {
    const bool is_over = !context_.arenas[static_cast<std::size_t>(agent / seats_)].live;
    if (is_over && population_[agent].imposed == Completion::kRunning) population_[agent].end();
  }
}

void BehaviorRunner::start_over() {
  population_.drop_changes();
  std::fill(population_.slots().begin(), population_.slots().end(), Slot());
  population_.admit();
  flush();
}

void BehaviorRunner::reset(const Chosen& chosen, const Value& options) {
  flush();
  std::vector<Population::Change> resets;
  for (const int agent : chosen.ids) {
    if (population_[agent].present) resets.push_back({Population::Kind::kReset, agent});
  }
  write_changes(context_.tick, index_, resets);
  begin(chosen, options);
}

void BehaviorRunner::begin(const Chosen& chosen, const Value& options) {
  // Another behavior's reset may have added some.
  flush();
  Chosen present;
  for (std::size_t row = 0; row < chosen.ids.size(); ++row) {
    const int agent = chosen.ids[row];
    population_.occupancy(agent).reset_is_coming = false;
    if (!population_[agent].present) continue;
    population_[agent].begin();
    present.add(agent, chosen.seeds[row]);
  }
  if (!present.ids.empty()) behavior_.reset_batch(present.ids, present.seeds, options);
}

void BehaviorRunner::read_ids(const ActionBatch& batch) {
  ids_.resize(batch.count);
  if (!batch.ids) return std::iota(ids_.begin(), ids_.end(), 0);
  std::copy(batch.ids->bytes.begin(), batch.ids->bytes.end(), reinterpret_cast<char*>(ids_.data()));
}

bool BehaviorRunner::accepts(const ActionBatch& batch, std::string& problem) {
  const auto is_slot = [this](int agent) { return agent >= 0 && agent < population_.capacity(); };
  bool has_ids = batch.count <= population_.slots().size();
  if (has_ids && batch.ids) {
    has_ids = batch.ids->dtype == Dtype::kUint32 && batch.ids->shape == Shape{batch.count};
    if (has_ids) read_ids(batch);
    has_ids = has_ids && std::all_of(ids_.begin(), ids_.end(), is_slot);
  }
  if (!has_ids) blame(problem, {part_of("actions", behavior_), " are for agents that it does not have"});
  return has_ids && incoming_.accepts(batch, problem);
}

bool BehaviorRunner::act(const ActionBatch& batch) {
  read_ids(batch);
  incoming_.load(batch);
  return act_on_incoming();
}

void BehaviorRunner::ask_player() {
  select([](const Slot& slot) { return slot.asking && !slot.has_policy_action; });
  local_.ask_player(ids_);
}

bool BehaviorRunner::act_as_chosen() {
  select([](const Slot& slot) { return slot.asking; });
  local_.copy_actions(ids_, incoming_);
  return act_on_incoming();
}

bool BehaviorRunner::act_on_incoming() {
  // One may have left or ended since it asked.
  std::size_t kept = 0;
  for (std::size_t row = 0; row < ids_.size(); ++row) {
    Slot& slot = population_[ids_[row]];
    if (!slot.asking) continue;
    slot.asking = slot.cut_short = false;
    ++slot.steps;
    if (kept != row) incoming_.copy_row(incoming_, row, kept);
    ids_[kept++] = ids_[row];
  }
  ids_.resize(kept);
  if (log_) log_->note_actions(ids_, incoming_, context_.now);
  if (kept > 0) behavior_.act_batch(ids_, Actions(incoming_, 0, kept));
  return kept > 0;
}

void BehaviorRunner::pass_time(double seconds) {
  if (seconds == 0) return;
  for (Slot& slot : population_.slots()) slot.seconds += slot.live ? seconds : 0;
}

void BehaviorRunner::judge() {
  const auto has_moved = [](const Slot& slot) { return slot.live && !slot.fresh; };
  flush();
  select(has_moved);
  if (log_) log_->note_tick(ids_);
  if (!ids_.empty()) collect_rewards();
  if (population_.has_changes()) {
    flush();
    select(has_moved);
  }
  if (!ids_.empty()) collect_completions();
  flush();
}

void BehaviorRunner::collect_rewards() {
  rewards_.assign(ids_.size(), std::nan(""));
  behavior_.reward_batch(ids_, rewards_);
  for (std::size_t row = 0; row < ids_.size(); ++row) {
    Slot& slot = population_[ids_[row]];
    slot.judged = true;
    slot.last_reward = rewards_[row];
    slot.owed += rewards_[row];
    if (is_valid_reward(slot.last_reward) && is_valid_reward(slot.owed)) continue;
    blame(behavior_.fault_, {"the reward of agent ", ids_[row], " of behavior '", behavior_.behavior_name, "' is ",
                             rewards_[row], "; it must be set, finite and smaller than FLT_MAX"});
  }
}

void BehaviorRunner::collect_completions() {
  completions_.assign(ids_.size(), Completion::kRunning);
  behavior_.completion_batch(ids_, completions_);
  for (std::size_t row = 0; row < ids_.size(); ++row) {
    population_[ids_[row]].completion = completions_[row];
    if (completions_[row] <= Completion::kBoth) continue;
    blame(behavior_.fault_, {part_of("completion", behavior_), " for agent ", ids_[row], " is not a Completion"});
  }
}

}  // namespace envbridge::detail
