#include "actor.h"

#include <algorithm>
#include <cmath>

#include "../dtype.h"
#include "../text.h"
#include "network.h"

namespace envbridge::detail {
namespace {

bool has_nan(const Numbers& values) {
  return std::any_of(values.begin(), values.end(), [](double value) { return std::isnan(value); });
}

}  // namespace

Actor::Actor(const ExportedPolicy& policy, const BehaviorSpec& spec, const BehaviorLayouts& layouts, std::string& fault)
    : weights_(policy.weights_), observations_(layouts.observations), actions_(layouts.actions), fault_(fault) {
  if (!weights_) blame(fault, {policy.error().empty() ? "the policy was moved away" : policy.error()});
  if (!fault.empty()) return;
  std::string problem;
  network_ = weights_->network_for(spec.behavior_name, problem);
  if (network_ != nullptr) require_fit(problem);
  if (problem.empty()) {
    find_warnings(spec);
  } else {
    blame(fault, {"the policy does not fit: ", printable(problem)});
  }
}

void Actor::require_fit(std::string& problem) const {
  for (const auto& input : network_->inputs) input->require_fit(observations_, problem);
  for (const Head& head : network_->heads) head.require_fit(actions_, problem);
  for (const Leaf& leaf : actions_.leaves) {
    const auto is_own = [&leaf](const Head& head) { return head.pointer() == leaf.pointer; };
    if (std::any_of(network_->heads.begin(), network_->heads.end(), is_own)) continue;
    blame(problem, {"it has no output for ", actions_.describe(leaf)});
  }
}

void Actor::find_warnings(const BehaviorSpec& spec) {
  for (const Head& head : network_->heads) {
    const std::string place = actions_.describe(head.pointer());
    if (head.was_trained_with_masks() && !spec.has_masks) {
      warnings_.push_back("the policy was trained with a mask for " + place + ", and may choose what is forbidden");
    }
    if (head.has_other_bounds(*actions_.at(head.pointer()))) {
      warnings_.push_back("the policy was made for other bounds of " + place + ", and its actions are not rescaled");
    }
  }
}

Observation Actor::read(const Request& request) const {
  Observation observation{observations_, {}};
  for (const Leaf& leaf : observations_.leaves) {
    Numbers& values = observation.leaves.emplace_back(leaf.size);
    if (leaf.dtype == Dtype::kText) continue;
    convert(leaf.dtype, request.observations.row_of(leaf.pointer, request.row), Dtype::kFloat64, values.data(),
            leaf.size);
    if (has_nan(values)) blame(fault_, {observations_.describe(leaf), " holds NaN"});
  }
  return observation;
}

void Actor::decide(const Request& request, Numbers& memory, ActionTable& table, std::size_t agent) const {
  Numbers outputs = network_->outputs(read(request), memory);
  if (has_nan(outputs)) blame(fault_, {"the policy made NaN of ", observations_.name, ", which may be infinite"});
  for (const Head& head : network_->heads) {
    if (!request.seed || head.can_sample()) continue;
    blame(fault_, {"the policy cannot sample, because it has no std for ", actions_.describe(head.pointer())});
  }
  if (!fault_.empty()) return;
  if (request.seed) network_->add_noise(*request.seed, outputs);
  const double* next = outputs.data();
  for (const Head& head : network_->heads) {
    decode(head, next, request, table, agent);
    next += head.width();
  }
}

void Actor::decode(const Head& head, const double* outputs, const Request& request, ActionTable& table,
                   std::size_t agent) const {
  const Leaf& leaf = *actions_.at(head.pointer());
  const bool is_masked = request.masks != nullptr && !leaf.counts.empty();
  const Numbers values = head.decode(outputs, is_masked ? request.masks->row_of(leaf.pointer, request.row) : nullptr);
  if (values.empty()) {
    blame(fault_, {"the mask allows no choice for ", actions_.describe(leaf)});
  } else if (!convert(Dtype::kFloat64, values.data(), leaf.dtype, table.row_of(leaf, agent), leaf.size)) {
    blame(fault_, {"the policy chose a value that ", actions_.describe(leaf), " cannot hold"});
  }
}

}  // namespace envbridge::detail
