#include "envbridge/policy.h"

#include "../system.h"
#include "../text.h"
#include "actor.h"
#include "network.h"

namespace envbridge {

ExportedPolicy::ExportedPolicy(std::string_view contents, const std::string& name, std::string problem) {
  if (problem.empty()) weights_ = std::make_shared<detail::Weights>(contents, problem);
  if (problem.empty()) return;
  weights_.reset();
  error_ = detail::printable("cannot read " + name + ": " + problem);
}

ExportedPolicy ExportedPolicy::load(const std::string& path) {
  std::string problem;
  const std::string contents = detail::read_file(path, problem);
  return {contents, "the weights file " + path, problem};
}

ExportedPolicy ExportedPolicy::parse(std::string_view contents) { return {contents, "the weights file", ""}; }

class PolicyRunner::Impl {
 public:
  Impl(const ExportedPolicy& policy, const BehaviorSpec& spec)
      : layouts_(spec, fault_),
        actor_(policy, spec, layouts_, fault_),
        action_(layouts_.actions, fault_),
        has_masks_(spec.has_masks) {}

  Writer& observation() { return observation_writer_; }
  Writer& mask() {
    if (!has_masks_) detail::blame(fault_, {"a mask was written, but the spec does not set has_masks"});
    return mask_writer_;
  }
  void reset() { memory_.clear(); }
  const std::string& error() const { return fault_; }
  const std::vector<std::string>& warnings() const { return actor_.warnings(); }

  Actions decide(Seed seed) {
    observation_.end_row("decision", decisions_);
    if (has_masks_) mask_.end_row("decision", decisions_);
    action_.resize(1);
    if (fault_.empty()) actor_.decide({observation_, has_masks_ ? &mask_ : nullptr, 0, seed}, memory_, action_, 0);
    if (!fault_.empty()) action_.clear_row(0);
    ++decisions_;
    observation_.rewind();
    mask_.rewind();
    return {action_, 0, 1};
  }

 private:
  std::string fault_;
  detail::BehaviorLayouts layouts_;
  detail::Actor actor_;
  detail::ActionTable action_;
  bool has_masks_;
  /// Only holds the two rows below, and is never sent.
  detail::Tick storage_;
  detail::ColumnFiller observation_{layouts_.observations, 1, storage_, fault_};
  detail::ColumnFiller mask_{layouts_.masks, 1, storage_, fault_};
  Writer observation_writer_{observation_};
  Writer mask_writer_{mask_};
  std::vector<double> memory_;
  std::int64_t decisions_ = 0;
};

PolicyRunner::PolicyRunner(const ExportedPolicy& policy, const BehaviorSpec& spec)
    : impl_(std::make_unique<Impl>(policy, spec)) {}

PolicyRunner::PolicyRunner(PolicyRunner&& other) noexcept = default;

PolicyRunner& PolicyRunner::operator=(PolicyRunner&& other) noexcept = default;

PolicyRunner::~PolicyRunner() = default;

Writer& PolicyRunner::observation() { return impl_->observation(); }

Writer& PolicyRunner::mask() { return impl_->mask(); }

Actions PolicyRunner::decide(Seed seed) { return impl_->decide(seed); }

void PolicyRunner::reset() { impl_->reset(); }

const std::string& PolicyRunner::error() const { return impl_->error(); }

const std::vector<std::string>& PolicyRunner::warnings() const { return impl_->warnings(); }

}  // namespace envbridge
