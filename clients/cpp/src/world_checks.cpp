// Whether a command from the server fits the World.
#include <algorithm>

#include "text.h"
#include "world.h"

namespace envbridge::detail {
namespace {

bool are_below(const Chosen& chosen, int count) {
  return std::all_of(chosen.ids.begin(), chosen.ids.end(), [count](int id) { return id < count; });
}

}  // namespace

bool World::accepts(const Targets& targets) const {
  const auto exists = [this](const Chosen& chosen) {
    return chosen.behavior < crowds_.size() && are_below(chosen, crowds_[chosen.behavior]->population().capacity());
  };
  return std::all_of(targets.agents.begin(), targets.agents.end(), exists) &&
         are_below(targets.arenas, arenas_.count());
}

bool World::accepts(const Response& command, std::string& problem) const {
  if (!is_driven_ && !command.everything) blame(problem, {"a reset of everything must come first"});
  if (command.demonstration) blame(problem, {"it asked for a demonstration, which this client did not offer"});
  if (!accepts(command.reset) || !accepts(command.truncate))
    blame(problem, {"it chose agents or arenas that don't exist"});
  for (const ActionBatch& batch : command.actions) {
    if (batch.behavior >= crowds_.size()) blame(problem, {"it sent actions for a behavior that does not exist"});
    if (!problem.empty() || !crowds_[batch.behavior]->accepts(batch, problem)) break;
  }
  return problem.empty();
}

}  // namespace envbridge::detail
