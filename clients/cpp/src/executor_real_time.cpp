// The rules of a CommandExecutor that moves between commands.
#include <algorithm>
#include <utility>

#include "executor.h"

namespace envbridge::detail {

/// Applies what the user changed since the last step, or while the tick was held.
void CommandExecutor::catch_up() {
  for (const auto& runner : runners_) runner->flush();
  if (!std::exchange(context_.is_holding, false)) return;
  for (const auto& runner : runners_) {
    runner->population().admit();
    runner->flush();
  }
}

void CommandExecutor::stop_moving() {
  is_moving_ = false;
  simulator_.safe_stop();
}

void CommandExecutor::watch() {
  if (!is_driven_) {
    // The game may play on for hours, and the next reset will say who is there.
    for (const auto& runner : runners_) runner->population().drop_changes();
  }
  if (!simulator_.action_timeout) return;
  context_.now = clock_();
  if (is_moving_ && context_.now - oldest_action() >= *simulator_.action_timeout) expire();
}

double CommandExecutor::oldest_action() const {
  double oldest = kInfinity;
  for (const auto& runner : runners_) oldest = std::min(oldest, runner->oldest_action());
  return oldest;
}

/// One hook stops everything, so every episode is cut short.
void CommandExecutor::expire() {
  stop_moving();
  each_slot([](Slot& slot) { slot.expire(); });
  arenas_.expire();
}

/// Once no episode has an action, there is none left to expire.
void CommandExecutor::stop_if_idle() {
  if (is_moving_ && oldest_action() == kInfinity) stop_moving();
}

/// A cycle with no tick sent after it. Endings are written as they happen, and all else adds up.
void CommandExecutor::judge_and_hold() {
  Tick& tick = context_.tick;
  context_.is_holding = true;
  const std::size_t events = tick.events.data.size(), attached = tick.attachment.bytes().size();
  arenas_.judge();
  const std::size_t with_arenas = tick.events.data.size();
  for (const auto& runner : runners_) runner->judge();
  report(BehaviorRunner::Rows::kFinal);
  // The arenas' rows are needed only ahead of an ending, whose agent is owed its team's rewards until then.
  if (arenas_.has_new_endings() || tick.events.data.size() > with_arenas) return;
  arenas_.take_back_rows();
  tick.events.data.resize(events);
  tick.attachment.cut_to(attached);
}

}  // namespace envbridge::detail
