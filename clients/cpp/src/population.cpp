#include "population.h"

#include <algorithm>

#include "schema.h"

namespace envbridge::detail {

void Slot::begin() {
  *this = Slot();
  present = live = unseen = fresh = true;
}

void Slot::end() {
  live = unseen = asking = false;
  imposed = Completion::kRunning;
}

void Slot::impose(Completion ending) {
  if (live) imposed = ending;
}

void Slot::expire() {
  if (!live) return;
  impose(Completion::kTruncated);
  expired = cut_short = true;
  driven = asking = false;
}

Population::Population(const BehaviorSpec& spec)
    : slots_(static_cast<std::size_t>(std::max(spec.capacity, 0))), occupancy_(slots_.size()) {
  for (int agent = 0; agent < capacity(); ++agent) {
    occupancy(agent).occupied = agent < spec.initial_agents.value_or(capacity());
  }
}

void Population::remember_first() {
  for (Occupancy& one : occupancy_) one.at_first = one.occupied;
}

void Population::expect_resets(bool restores) {
  for (Occupancy& one : occupancy_) {
    one.reset_is_coming = true;
    if (restores) one.occupied = one.at_first;
  }
}

void Population::change(const Change& change) {
  occupancy(change.agent).occupied = change.kind != Kind::kRemoved;
  occupancy(change.agent).changed = true;
  changes_.push_back(change);
}

void Population::drop_changes() {
  for (const Change& change : changes_) occupancy(change.agent).changed = false;
  changes_.clear();
}

void Population::admit() {
  for (int agent = 0; agent < capacity(); ++agent) {
    if (occupancy(agent).occupied && !(*this)[agent].present) change({Kind::kAdded, agent});
  }
}

Population::Change Population::apply(Change change) {
  Slot& slot = (*this)[change.agent];
  if (slot.live) change.reward += slot.owed;
  change.completion = combine(slot.completion, change.completion);
  if (change.kind == Kind::kRemoved) {
    slot = Slot();
  } else {
    slot.begin();
  }
  return change;
}

std::vector<Population::Change> Population::apply_changes(bool only_removals) {
  std::vector<Change> applied;
  for (const Change& change : changes_) {
    const Slot& slot = (*this)[change.agent];
    if (only_removals && !slot.present) continue;
    // A reset cannot carry the completion that was just given, and a removal can.
    if (change.kind == Kind::kReset && (only_removals || slot.completion != Completion::kRunning)) {
      applied.push_back(apply({Kind::kRemoved, change.agent}));
      if (!only_removals) applied.push_back(apply({Kind::kAdded, change.agent}));
    } else {
      applied.push_back(apply(change));
    }
  }
  drop_changes();
  return applied;
}

void Population::flush(std::size_t behavior, Tick& tick, bool only_removals) {
  const std::vector<Change> applied = apply_changes(only_removals);
  // The server's cost is by the event, so neighbours of a kind share one. Only a reset can follow itself.
  for (std::size_t first = 0, last = 1; first < applied.size(); ++last) {
    const bool goes_on = last < applied.size() && applied[last].kind == applied[first].kind &&
                         (applied[last].kind != Kind::kReset || applied[last].agent > applied[last - 1].agent);
    if (goes_on) continue;
    write_changes(tick, behavior, {&applied[first], last - first});
    first = last;
  }
}

void write_changes(Tick& tick, std::size_t behavior, Span<const Population::Change> changes) {
  namespace field = schema::agents_removed;
  static_assert(field::kBehavior == schema::agents_added::kBehavior && field::kIds == schema::agents_added::kIds);
  static_assert(field::kBehavior == schema::agents_reset::kBehavior && field::kIds == schema::agents_reset::kIds &&
                field::kRewards == schema::agents_reset::kRewards);
  if (changes.empty()) return;
  const bool adds = changes[0].kind == Population::Kind::kAdded,
             removes = changes[0].kind == Population::Kind::kRemoved;
  const int leaving = removes ? schema::event::kAgentsRemoved : schema::event::kAgentsReset;
  const Tick::Event event(tick, adds ? schema::event::kAgentsAdded : leaving);
  tick.events.varint(field::kBehavior, behavior);
  for (const Population::Change& change : changes) {
    tick.events.varint(field::kIds, static_cast<std::uint64_t>(change.agent));
    if (!adds) tick.events.real(field::kRewards, change.reward);
    if (removes) tick.events.varint(field::kCompletions, static_cast<std::uint64_t>(change.completion));
  }
}

}  // namespace envbridge::detail
