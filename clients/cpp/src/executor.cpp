#include "executor.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "text.h"

namespace envbridge::detail {
namespace {

BehaviorRunners make_runners(Simulator& simulator, Context& context) {
  BehaviorRunners runners;
  for (Behavior* behavior : simulator.behaviors.empty() ? std::vector<Behavior*>{&simulator} : simulator.behaviors) {
    runners.push_back(std::make_unique<BehaviorRunner>(*behavior, runners.size(), simulator, context));
  }
  return runners;
}

bool is_duration(double seconds) { return seconds >= 0 && std::isfinite(seconds); }

Chosen unseeded(int count) {
  Chosen all;
  for (int id = 0; id < count; ++id) all.add(id);
  return all;
}

void copy_seeds(const Chosen& given, Chosen& all) {
  for (std::size_t row = 0; row < given.ids.size(); ++row)
    all.seeds[static_cast<std::size_t>(given.ids[row])] = given.seeds[row];
}

}  // namespace

CommandExecutor::CommandExecutor(Simulator& simulator, std::function<double()> clock)
    : simulator_(simulator),
      clock_(std::move(clock)),
      runners_(make_runners(simulator, context_)),
      arenas_(simulator, runners_, context_, simulator.fault_) {
  if (!is_duration(simulator.step_duration)) simulator.fail("step_duration must be finite and not negative");
  if (!simulator.action_timeout) return;
  if (!(is_duration(*simulator.action_timeout) && *simulator.action_timeout > 0 && simulator.step_duration > 0)) {
    simulator.fail("real time needs an action_timeout and a step_duration that are finite and above 0");
  }
}

const std::string& CommandExecutor::fault() const {
  for (const auto& runner : runners_) {
    if (simulator_.fault_.empty() && !runner->fault().empty()) return runner->fault();
  }
  return simulator_.fault_;
}

std::optional<Plan> CommandExecutor::plan() const {
  if (arenas_.has_text()) return std::nullopt;
  Plan plan;
  if (arenas_.count() > 0) plan.tables.push_back({static_cast<std::size_t>(arenas_.count()), {}});
  plan.first_behavior = plan.tables.size();
  for (const auto& runner : runners_) {
    if (runner->has_text()) return std::nullopt;
    std::vector<Leaf> actions = runner->actions().leaves;
    std::sort(actions.begin(), actions.end(), [](const Leaf& a, const Leaf& b) { return a.pointer < b.pointer; });
    plan.tables.push_back({runner->population().slots().size(), std::move(actions)});
  }
  return plan;
}

void CommandExecutor::begin(const Response& command) {
  restarts_ = command.restart;
  if (command.everything) {
    reset_everything(command);
    settle();
    return proceed();
  }
  catch_up();
  if (command.kind == Response::Kind::kStep) return begin_step(command);
  abandon(command.reset);
  reset(command.reset, Value::map(command.values));
  arenas_.report_first();
  report(BehaviorRunner::Rows::kFirst);
}

void CommandExecutor::reset_everything(const Response& command) {
  const Value options = Value::map(command.values);
  if (simulator_.action_timeout) {
    // Whatever was held for the old episodes goes. Stopping now also proves that there is a way to stop.
    context_.tick.clear();
    stop_moving();
  }
  is_driven_ = true;
  context_.is_holding = false;
  to_reset_ = Targets();
  // Who is in a world that runs on its own clock is not for a reset to say.
  for (const auto& runner : runners_) runner->population().expect_resets(/*restores=*/!simulator_.action_timeout);
  simulator_.reset_world(command.seed, options);
  Chosen arenas = unseeded(arenas_.count());
  copy_seeds(command.reset.arenas, arenas);
  arenas_.prepare(arenas, options);
  for (const auto& runner : runners_) runner->start_over();
  for (std::size_t index = 0; index < runners_.size(); ++index) {
    Chosen slots = unseeded(runners_[index]->population().capacity());
    for (const Chosen& given : command.reset.agents) {
      if (given.behavior == index) copy_seeds(given, slots);
    }
    copy_seeds(runners_[index]->members(arenas), slots);
    runners_[index]->begin(slots, options);
  }
}

void CommandExecutor::reset(const Targets& targets, const Value& options) {
  stop_if_idle();
  arenas_.reset(targets.arenas, options);
  for (const Chosen& chosen : targets.agents) runners_[chosen.behavior]->reset(chosen, options);
}

void CommandExecutor::begin_step(const Response& step) {
  abandon(step.reset);
  truncate(step.truncate);
  if (act(step) && simulator_.action_timeout) is_moving_ = true;
  stop_if_idle();
  to_reset_ = step.reset;
  is_advancing_ = true;
}

/// Returns whether any agent took an action.
bool CommandExecutor::act(const Response& step) {
  bool has_acted = false;
  if (context_.reports_actions && !step.demonstration) {
    for (const auto& runner : runners_) runner->end_demonstration();
  }
  context_.reports_actions = step.demonstration;
  for (const ActionBatch& batch : step.actions) has_acted |= runners_[batch.behavior]->act(batch);
  if (!step.demonstration) return has_acted;
  // Every action is chosen before any is taken, since taking one may change what another player sees.
  for (const auto& runner : runners_) runner->ask_player();
  if (!fault().empty()) return false;
  for (const auto& runner : runners_) has_acted |= runner->act_as_chosen();
  return has_acted;
}

void CommandExecutor::abandon(const Targets& targets) {
  for (const Chosen& chosen : targets.agents) {
    for (const int agent : chosen.ids) runners_[chosen.behavior]->population()[agent].end();
  }
  for (const int arena : targets.arenas.ids) arenas_.abandon(arena);
}

void CommandExecutor::truncate(const Targets& targets) {
  for (const Chosen& chosen : targets.agents) {
    for (const int agent : chosen.ids) {
      Slot& slot = runners_[chosen.behavior]->population()[agent];
      // The episode that the server meant is gone, and it has not heard of this one.
      if (slot.fresh) continue;
      slot.impose(Completion::kTruncated);
      slot.cut_short = true;
    }
  }
  arenas_.truncate(targets.arenas.ids);
}

void CommandExecutor::advanced(std::optional<double> seconds) {
  const double passed = seconds.value_or(simulator_.step_duration);
  if (!is_driven_) return;
  if (!is_duration(passed))
    return simulator_.fail(join({"advanced() was given ", passed, " as the seconds that passed"}));
  if (!is_advancing_ && !simulator_.action_timeout) {
    return simulator_.fail("advanced() was called with no step asked for; move the world only after Next::kAdvance");
  }
  watch();
  context_.tick.elapsed += passed;
  for (const auto& runner : runners_) runner->pass_time(passed);
  if (!is_advancing_ || (is_settling_ && simulator_.action_timeout)) {
    judge_and_hold();
  } else {
    judge();
  }
  if (!to_reset_.empty()) {
    reset(std::exchange(to_reset_, {}), Value::map({}));
    settle();
  }
  if (is_advancing_) proceed();
  stop_if_idle();
}

void CommandExecutor::judge() {
  arenas_.judge();
  for (const auto& runner : runners_) runner->judge();
}

void CommandExecutor::settle() {
  is_settling_ = true;
  settling_steps_left_ = simulator_.settling_steps;
}

/// Goes on with the command until it needs a step or is done.
void CommandExecutor::proceed() {
  // New episodes are not judged in the tick that begins them, so this ends.
  while (true) {
    is_advancing_ = is_settling_ && (settling_steps_left_ > 0 || (simulator_.action_timeout && !simulator_.is_ready()));
    if (is_advancing_) {
      settling_steps_left_ = std::max(settling_steps_left_ - 1, 0);
      return report(BehaviorRunner::Rows::kFinal);
    }
    is_settling_ = false;
    if (context_.is_holding) catch_up();
    const Targets ended = restarts_ ? take_ended() : Targets();
    if (ended.empty()) break;
    reset(ended, Value::map({}));
    settle();
  }
  arenas_.report_first();
  report(BehaviorRunner::Rows::kFinalAndDeciding);
}

void CommandExecutor::report(BehaviorRunner::Rows rows) {
  for (const auto& runner : runners_) runner->report(rows);
}

/// Adds the final rows, and returns the arenas and the agents on their own that have ended in this tick.
Targets CommandExecutor::take_ended() {
  report(BehaviorRunner::Rows::kFinal);
  Targets ended{{}, arenas_.take_ended()};
  for (const auto& runner : runners_) {
    if (Chosen agents = runner->just_ended(); !agents.ids.empty()) ended.agents.push_back(std::move(agents));
  }
  return ended;
}

void CommandExecutor::end_tick() {
  context_.tick.clear();
  arenas_.take_ended();
  each_slot([](Slot& slot) { slot.fresh = slot.just_ended = false; });
}

void CommandExecutor::set_parameters(const Response& command) { simulator_.set_parameters(Value::map(command.values)); }

void CommandExecutor::release() {
  is_driven_ = is_advancing_ = is_settling_ = false;
  context_.tick.clear();
  stop_moving();
  simulator_.on_release();
}

}  // namespace envbridge::detail
