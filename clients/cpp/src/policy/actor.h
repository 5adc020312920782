// A policy that fits one behavior's spaces, and turns its rows into actions.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "../action_table.h"
#include "envbridge/policy.h"

namespace envbridge::detail {

class Head;
struct Network;
struct Observation;

class Actor {
 public:
  /// One row of a batch that was written with no fault.
  struct Request {
    const ColumnFiller& observations;
    /// Null if the behavior has none.
    const ColumnFiller* masks = nullptr;
    std::size_t row = 0;
    /// With a seed, the action is drawn.
    Seed seed;
  };

  /// The layouts and the fault must outlive it. It may be used only while there is no fault.
  Actor(const ExportedPolicy& policy, const BehaviorSpec& spec, const BehaviorLayouts& layouts, std::string& fault);

  const std::vector<std::string>& warnings() const { return warnings_; }
  /// Sets an agent's row of the table. `memory` is that agent's, and is empty when its episode starts.
  void decide(const Request& request, std::vector<double>& memory, ActionTable& table, std::size_t agent) const;

 private:
  void require_fit(std::string& problem) const;
  void find_warnings(const BehaviorSpec& spec);
  Observation read(const Request& request) const;
  void decode(const Head& head, const double* outputs, const Request& request, ActionTable& table,
              std::size_t agent) const;

  std::shared_ptr<const Weights> weights_;
  const Network* network_ = nullptr;
  const Layout& observations_;
  const Layout& actions_;
  std::string& fault_;
  std::vector<std::string> warnings_;
};

}  // namespace envbridge::detail
