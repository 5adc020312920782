#include "local_actions.h"

#include "policy/network.h"
#include "schema.h"

namespace envbridge::detail {

LocalActions::LocalActions(Behavior& behavior, Population& population, const BehaviorLayouts& layouts,
                           std::string& fault)
    : behavior_(behavior), population_(population), layouts_(layouts), fault_(fault) {}

ActionTable& LocalActions::latest() {
  if (latest_) return *latest_;
  ActionTable& table = latest_.emplace(layouts_.actions, fault_);
  table.resize(population_.slots().size());
  for (std::size_t slot = 0; slot < population_.slots().size(); ++slot) table.clear_row(slot);
  return table;
}

void LocalActions::use_policy(const ExportedPolicy& policy, Seed sampling) {
  actor_.emplace(policy, behavior_, layouts_, fault_);
  memories_.resize(population_.slots().size());
  sampling_ = sampling;
}

const std::vector<std::string>& LocalActions::warnings() const {
  static const std::vector<std::string> none;
  return actor_ ? actor_->warnings() : none;
}

void LocalActions::ask_policy(Ids agents, const ColumnFiller& observations, const ColumnFiller* masks) {
  if (!actor_) return;
  for (std::size_t row = 0; row < agents.size() && fault_.empty(); ++row) {
    const int agent = agents[row];
    const auto index = static_cast<std::size_t>(agent);
    Slot& slot = population_[agent];
    if (slot.steps == 0) memories_[index].clear();
    slot.has_policy_action = slot.asking && !behavior_.is_player(agent);
    if (!slot.has_policy_action) continue;
    const Seed seed = sampling_ ? Seed(random_bits(*sampling_, ++draws_)) : Seed();
    actor_->decide({observations, masks, row, seed}, memories_[index], latest(), index);
  }
}

void LocalActions::ask_player(Ids agents) {
  if (agents.empty()) return;
  // It only holds what is written, and is never sent.
  Tick storage;
  ColumnFiller filler(layouts_.actions, agents.size(), storage, fault_);
  Writer writer(filler);
  behavior_.player_action_batch(agents, writer);
  filler.require_full();
  for (std::size_t row = 0; row < agents.size() && fault_.empty(); ++row) {
    latest().load_row(filler, row, static_cast<std::size_t>(agents[row]));
  }
}

void LocalActions::copy_actions(Ids agents, ActionTable& table) {
  table.resize(agents.size());
  for (std::size_t row = 0; row < agents.size(); ++row) {
    table.copy_row(latest(), static_cast<std::size_t>(agents[row]), row);
  }
}

void LocalActions::report(Ids agents, Tick& tick) {
  ColumnFiller filler(layouts_.actions, agents.size(), tick, fault_);
  for (const int agent : agents) latest().write_row(static_cast<std::size_t>(agent), filler);
  filler.finish(schema::batch::kActions);
}

}  // namespace envbridge::detail
