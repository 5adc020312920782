#include "action_log.h"

#include <algorithm>

#include "schema.h"

namespace envbridge::detail {

ActionLog::ActionLog(Behavior& behavior, Population& population, const Layout& layout, std::string& fault)
    : behavior_(behavior),
      population_(population),
      layout_(layout),
      fault_(fault),
      last_(layout, fault),
      entries_(population.slots().size()) {
  last_.resize(entries_.size());
}

void ActionLog::note_actions(Ids agents, const ActionTable& actions, double now) {
  for (std::size_t row = 0; row < agents.size(); ++row) {
    last_.copy_row(actions, row, static_cast<std::size_t>(agents[row]));
    entry(agents[row]).given_at = now;
    population_[agents[row]].driven = true;
  }
}

void ActionLog::note_tick(Ids agents) {
  for (const int agent : agents) entry(agent).ticks = population_[agent].judged ? entry(agent).ticks + 1 : 1;
}

double ActionLog::oldest_action() const {
  double oldest = kInfinity;
  for (std::size_t agent = 0; agent < entries_.size(); ++agent) {
    const Slot& slot = population_.slots()[agent];
    if (slot.live && slot.driven) oldest = std::min(oldest, entries_[agent].given_at);
  }
  return oldest;
}

void ActionLog::report(Ids agents, Span<const Completion> completions, double now, Tick& tick, InfoTable& info) {
  const std::string action_age = info.free_key("action_age");
  const std::string missed_ticks = info.free_key("missed_ticks");
  const std::string end_reason = info.free_key(kEndReason);
  const Info rows = info.all();
  ColumnFiller filler(layout_, agents.size(), tick, fault_);
  Writer applied(filler);
  for (std::size_t row = 0; row < agents.size(); ++row) {
    const int agent = agents[row];
    const Slot& slot = population_[agent];
    if (slot.steps == 0) last_.clear_row(static_cast<std::size_t>(agent));
    behavior_.applied_action(agent, Actions(last_, static_cast<std::size_t>(agent), 1), applied);
    filler.end_row("applied_action of agent", agent);
    rows[row].set(action_age, slot.steps == 0 ? 0.0 : now - entry(agent).given_at);
    rows[row].set(missed_ticks, slot.judged ? std::max<std::int64_t>(entry(agent).ticks - 1, 0) : 0);
    if (slot.expired && completions[row] == Completion::kTruncated) rows[row].set(end_reason, kActionExpired);
    entry(agent).ticks = 0;
  }
  filler.finish(schema::batch::kActions);
}

}  // namespace envbridge::detail
