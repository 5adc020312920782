// The rules of a World that moves between commands.
#include <algorithm>
#include <utility>

#include "world.h"

namespace envbridge::detail {

/// Applies what the user changed since the last step, or while the tick was held.
void World::catch_up() {
  for (const auto& crowd : crowds_) crowd->flush();
  if (!std::exchange(context_.is_holding, false)) return;
  for (const auto& crowd : crowds_) {
    crowd->population().admit();
    crowd->flush();
  }
}

void World::stop_moving() {
  is_moving_ = false;
  simulator_.safe_stop();
}

void World::watch() {
  if (!is_driven_) {
    // The game may play on for hours, and the next reset will say who is there.
    for (const auto& crowd : crowds_) crowd->population().drop_changes();
  }
  if (!simulator_.action_timeout) return;
  context_.now = clock_();
  if (is_moving_ && context_.now - oldest_action() >= *simulator_.action_timeout) expire();
}

double World::oldest_action() const {
  double oldest = kInfinity;
  for (const auto& crowd : crowds_) oldest = std::min(oldest, crowd->oldest_action());
  return oldest;
}

/// One hook stops everything, so every episode is cut short.
void World::expire() {
  stop_moving();
  each_slot([](Slot& slot) { slot.expire(); });
  arenas_.expire();
}

/// Once no episode has an action, there is none left to expire.
void World::stop_if_idle() {
  if (is_moving_ && oldest_action() == kInfinity) stop_moving();
}

/// A cycle with no tick sent after it. Endings are written as they happen, and all else adds up.
void World::judge_and_hold() {
  Tick& tick = context_.tick;
  context_.is_holding = true;
  const std::size_t events = tick.events.data.size(), attached = tick.attachment.bytes().size();
  arenas_.judge();
  const std::size_t with_arenas = tick.events.data.size();
  for (const auto& crowd : crowds_) crowd->judge();
  report(Crowd::Rows::kFinal);
  // The arenas' rows are needed only ahead of an ending, whose agent is owed its team's rewards until then.
  if (arenas_.has_new_endings() || tick.events.data.size() > with_arenas) return;
  arenas_.take_back_rows();
  tick.events.data.resize(events);
  tick.attachment.cut_to(attached);
}

}  // namespace envbridge::detail
