// The actions that are chosen on this side, by a player or a policy, for the agents of one behavior.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policy/actor.h"
#include "population.h"

namespace envbridge::detail {

class LocalActions {
 public:
  LocalActions(Behavior& behavior, Population& population, const BehaviorLayouts& layouts, std::string& fault);

  /// With a seed, actions are drawn.
  void use_policy(const ExportedPolicy& policy, Seed sampling);
  const std::vector<std::string>& warnings() const;
  /// Has the policy, if there is one, answer the requests among the rows that were just written.
  void ask_policy(Ids agents, const ColumnFiller& observations, const ColumnFiller* masks);
  void ask_player(Ids agents);
  void forget_actions() { latest_.reset(); }
  /// Fills a table with a row for each of these agents.
  void copy_actions(Ids agents, ActionTable& table);
  /// Adds these agents' latest actions to the batch that is being written.
  void report(Ids agents, Tick& tick);

 private:
  /// A row for each slot. It is made when it is first needed, since training never does.
  ActionTable& latest();

  Behavior& behavior_;
  Population& population_;
  const BehaviorLayouts& layouts_;
  std::string& fault_;
  std::optional<ActionTable> latest_;
  std::optional<Actor> actor_;
  /// For each slot.
  std::vector<std::vector<double>> memories_;
  Seed sampling_;
  std::uint64_t draws_ = 0;
};

}  // namespace envbridge::detail
