// In real time: each agent's last action, and what its rows say about it.
#pragma once

#include <vector>

#include "action_table.h"
#include "info_table.h"
#include "population.h"

namespace envbridge::detail {

constexpr const char* kEndReason = "end_reason";
constexpr const char* kActionExpired = "action_expired";

class ActionLog {
 public:
  ActionLog(Behavior& behavior, Population& population, const Layout& layout, std::string& fault);

  void note_actions(Ids agents, const ActionTable& actions, double now);
  void note_tick(Ids agents);
  /// When the oldest action that a running episode depends on was given; infinity if there is none.
  double oldest_action() const;
  /// Adds the applied actions to the batch that is being written, and their ages to its info.
  void report(Ids agents, Span<const Completion> completions, double now, Tick& tick, InfoTable& info);

 private:
  struct Entry {
    double given_at = 0;
    /// Since the agent's previous row.
    std::int64_t ticks = 0;
  };

  Entry& entry(int agent) { return entries_[static_cast<std::size_t>(agent)]; }

  Behavior& behavior_;
  Population& population_;
  const Layout& layout_;
  std::string& fault_;
  ActionTable last_;
  std::vector<Entry> entries_;
};

}  // namespace envbridge::detail
