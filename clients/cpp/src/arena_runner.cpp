#include "arena_runner.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "schema.h"
#include "text.h"

namespace envbridge::detail {

ArenaRunner::ArenaRunner(Simulator& simulator, const BehaviorRunners& runners, Context& context, std::string& fault)
    : simulator_(simulator), runners_(runners), context_(context), fault_(fault), arenas_(context.arenas) {
  const std::vector<Seat>& roster = simulator.roster;
  if (simulator.arena_count == 0 && roster.empty()) return;
  std::size_t seats = 0;
  for (const auto& runner : runners) seats += static_cast<std::size_t>(runner->seats());
  if (simulator.arena_count < 1 || roster.empty() || seats != roster.size()) {
    blame(fault, {"arenas need an arena_count of at least 1, and a roster in which each seat names one behavior"});
    return;
  }
  for (auto seat = roster.begin(); seat != roster.end(); ++seat) {
    if (std::none_of(roster.begin(), seat, [seat](const Seat& earlier) { return earlier.team == seat->team; }))
      ++teams_;
  }
  if (simulator.state_space.kind != Space::Kind::kNone)
    states_.emplace(simulator.state_space, "the arena state", fault);
  arenas_.resize(static_cast<std::size_t>(simulator.arena_count));
  owed_.resize(arenas_.size() * teams_);
}

void ArenaRunner::abandon(int id) {
  arena(id) = Arena();
  for (const auto& runner : runners_) {
    for (Slot& member : runner->members(id)) member.end();
  }
}

void ArenaRunner::truncate(Ids ids) {
  for (const int id : ids) arena(id).truncated = true;
  // The server takes an arena's next row for its last once it has asked to truncate it, so send it no other.
  Tick& tick = context_.tick;
  const auto is_chosen = [ids](int id) { return std::find(ids.begin(), ids.end(), id) != ids.end(); };
  for (auto row = tick.held_rows.rbegin(); row != tick.held_rows.rend(); ++row) {
    if (!is_chosen(row->arena)) continue;
    pay_back(*row);
    if (!row->is_final) tick.events.data.erase(row->event.offset, row->event.size);
  }
  for (const Tick::HeldRow& row : std::exchange(tick.held_rows, {})) {
    if (row.is_final && is_chosen(row.arena))
      std::memcpy(tick.attachment.at(row.rewards.offset), owed(row.arena), row.rewards.size);
  }
}

void ArenaRunner::pay_back(const Tick::HeldRow& row) {
  for (std::size_t team = 0; team < teams_; ++team) {
    double reward = 0;
    std::memcpy(&reward, context_.tick.attachment.at(row.rewards.offset + team * sizeof reward), sizeof reward);
    owed(row.arena)[team] += reward;
  }
}

void ArenaRunner::expire() {
  for (Arena& one : arenas_) one.truncated = one.expired = true;
}

void ArenaRunner::prepare(const Chosen& chosen, const Value& options) {
  if (chosen.ids.empty()) return;
  for (const auto& runner : runners_) {
    Population& population = runner->population();
    for (const int member : runner->members(chosen).ids) {
      population.occupancy(member).reset_is_coming = true;
      if (!population.occupancy(member).occupied) population.change({Population::Kind::kAdded, member});
    }
  }
  simulator_.reset_arena_batch(chosen.ids, chosen.seeds, options);
  for (const int id : chosen.ids) {
    arena(id) = Arena{true, true};
    std::fill_n(owed(id), teams_, 0);
  }
}

void ArenaRunner::reset(const Chosen& chosen, const Value& options) {
  if (chosen.ids.empty()) return;
  prepare(chosen, options);
  for (const auto& runner : runners_) runner->flush();
  {
    const Tick::Event event(context_.tick, schema::event::kArenasReset);
    context_.tick.events.packed(schema::arenas_reset::kIds, chosen.ids);
  }
  for (const auto& runner : runners_) runner->begin(runner->members(chosen), options);
}

void ArenaRunner::select(bool unseen) {
  ids_.clear();
  for (int id = 0; id < count(); ++id) {
    if (arena(id).live && arena(id).unseen == unseen) ids_.push_back(id);
  }
  rewards_.assign(ids_.size() * teams_, 0);
  completions_.assign(ids_.size(), Completion::kRunning);
}

void ArenaRunner::collect_rewards() {
  simulator_.team_rewards_batch(ids_, rewards_);
  for (std::size_t cell = 0; cell < rewards_.size(); ++cell) {
    const int id = ids_[cell / teams_];
    rewards_[cell] += std::exchange(owed(id)[cell % teams_], 0);
    if (is_valid_reward(rewards_[cell])) continue;
    blame(fault_, {"the reward of team ", cell % teams_, " in arena ", id, " is ", rewards_[cell],
                   "; it must be finite and smaller than FLT_MAX"});
  }
}

void ArenaRunner::judge() {
  has_new_endings_ = false;
  select(/*unseen=*/false);
  if (ids_.empty()) return;
  collect_rewards();
  simulator_.arena_completion_batch(ids_, completions_);
  for (std::size_t row = 0; row < ids_.size(); ++row) {
    Completion& completion = completions_[row];
    if (completion > Completion::kBoth) blame(fault_, {"the completion of arena ", ids_[row], " is not a Completion"});
    if (arena(ids_[row]).truncated) completion = combine(completion, Completion::kTruncated);
  }
  if (context_.is_holding) {
    hold_rows();
  } else {
    write_batch(0, ids_.size());
  }
  for (std::size_t row = 0; row < ids_.size(); ++row) {
    if (completions_[row] != Completion::kRunning) end(ids_[row], completions_[row]);
  }
}

void ArenaRunner::end(int id, Completion completion) {
  arena(id).live = false;
  arena(id).just_ended = has_new_endings_ = true;
  for (const auto& runner : runners_) {
    for (Slot& member : runner->members(id)) {
      member.impose(completion);
      member.cut_short = true;
    }
  }
}

/// Each has an event of its own, so that `truncate` can take it out.
void ArenaRunner::hold_rows() {
  Tick& tick = context_.tick;
  for (std::size_t row = 0; row < ids_.size(); ++row) {
    const std::size_t start = tick.events.data.size();
    const Extent rewards = write_batch(row, 1), event{start, tick.events.data.size() - start};
    tick.held_rows.push_back({ids_[row], completions_[row] != Completion::kRunning, event, rewards});
  }
}

void ArenaRunner::take_back_rows() {
  std::vector<Tick::HeldRow>& held = context_.tick.held_rows;
  for (std::size_t left = ids_.size(); left > 0; --left) {
    pay_back(held.back());
    held.pop_back();
  }
}

void ArenaRunner::report_first() {
  select(/*unseen=*/true);
  if (!ids_.empty()) write_batch(0, ids_.size());
  for (const int id : ids_) arena(id).unseen = false;
}

Chosen ArenaRunner::take_ended() {
  Chosen ended;
  for (int id = 0; id < count(); ++id) {
    if (std::exchange(arena(id).just_ended, false)) ended.add(id);
  }
  return ended;
}

Extent ArenaRunner::write_batch(std::size_t first, std::size_t count) {
  namespace field = schema::arena_batch;
  Tick& tick = context_.tick;
  const Ids ids(&ids_[first], count);
  const Tick::Event event(tick, schema::event::kArenaBatch);
  tick.events.varint(field::kCount, count);
  tick.write_column(field::kIds, Dtype::kUint32, count, {}, tick.attach(as_bytes(ids.data(), count * sizeof(int))));
  const Extent rewards = tick.attach(as_bytes(&rewards_[first * teams_], count * teams_ * sizeof(double)));
  tick.write_column(field::kTeamRewards, Dtype::kFloat64, count, {static_cast<std::uint32_t>(teams_)}, rewards);
  tick.write_column(field::kCompletions, Dtype::kUint8, count, {}, tick.attach(as_bytes(&completions_[first], count)));
  if (states_) {
    ColumnFiller filler(*states_, count, tick, fault_);
    Writer writer(filler);
    simulator_.arena_state_batch(ids, writer);
    filler.finish(field::kStates);
  }
  InfoTable info(count, fault_);
  simulator_.arena_info_batch(ids, info.all());
  const std::string end_reason = info.free_key(kEndReason);
  for (std::size_t row = 0; row < count; ++row) {
    if (arena(ids[row]).expired && completions_[first + row] == Completion::kTruncated)
      info.all()[row].set(end_reason, kActionExpired);
  }
  info.finish(tick, field::kInfo);
  return rewards;
}

}  // namespace envbridge::detail
