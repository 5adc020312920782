// Whether a command from the server fits the CommandExecutor.
#include <algorithm>

#include "executor.h"
#include "text.h"

namespace envbridge::detail {
namespace {

bool are_below(const Chosen& chosen, int count) {
  return std::all_of(chosen.ids.begin(), chosen.ids.end(), [count](int id) { return id < count; });
}

}  // namespace

bool CommandExecutor::accepts(const Targets& targets) const {
  const auto exists = [this](const Chosen& chosen) {
    return chosen.behavior < runners_.size() && are_below(chosen, runners_[chosen.behavior]->population().capacity());
  };
  return std::all_of(targets.agents.begin(), targets.agents.end(), exists) &&
         are_below(targets.arenas, arenas_.count());
}

bool CommandExecutor::accepts(const Response& command, std::string& problem) const {
  if (!is_driven_ && !command.everything) blame(problem, {"a reset of everything must come first"});
  if (command.demonstration && !simulator_.has_player)
    blame(problem, {"it asked for a demonstration, which this client did not offer"});
  if (!accepts(command.reset) || !accepts(command.truncate))
    blame(problem, {"it chose agents or arenas that don't exist"});
  for (const ActionBatch& batch : command.actions) {
    if (batch.behavior >= runners_.size()) blame(problem, {"it sent actions for a behavior that does not exist"});
    if (!problem.empty() || !runners_[batch.behavior]->accepts(batch, problem)) break;
  }
  return problem.empty();
}

}  // namespace envbridge::detail
