#include "hello.h"

#include <algorithm>
#include <random>

#include "dtype.h"
#include "schema.h"
#include "text.h"
#include "value_codec.h"

namespace envbridge::detail {
namespace {

constexpr int kProtocolVersion = 1;

void write_bound(WireWriter& out, int field, const Space& box, const std::vector<double>& bounds, std::string& fault) {
  const std::size_t size = item_size(box.dtype);
  Tensor tensor{
      box.dtype, bounds.size() == 1 ? Shape() : box.shape, std::vector<std::uint8_t>(bounds.size() * size), {}};
  for (std::size_t i = 0; i < bounds.size(); ++i) store_bound(bounds[i], box.dtype, &tensor.bytes[i * size]);
  write_tensor(out, field, tensor, fault);
}

void write_box(WireWriter& out, const Space& space, std::string& fault) {
  const WireWriter::Nested box(out, schema::space::kBox);
  out.varint(schema::box_space::kDtype, static_cast<std::uint64_t>(space.dtype));
  out.packed(schema::box_space::kShape, space.shape);
  write_bound(out, schema::box_space::kLow, space, space.low, fault);
  write_bound(out, schema::box_space::kHigh, space, space.high, fault);
}

void write_discrete(WireWriter& out, const Space& space) {
  const WireWriter::Nested discrete(out, schema::space::kDiscrete);
  out.varint(schema::discrete_space::kN, static_cast<std::uint64_t>(space.counts[0]));
  out.zigzag(schema::discrete_space::kStart, space.starts[0]);
  out.varint(schema::discrete_space::kDtype, static_cast<std::uint64_t>(space.dtype));
}

void write_multi_discrete(WireWriter& out, const Space& space) {
  const WireWriter::Nested discrete(out, schema::space::kMultiDiscrete);
  out.packed(schema::multi_discrete_space::kSizes, space.counts);
  for (const std::int64_t start : space.starts) out.zigzag(schema::multi_discrete_space::kStarts, start);
  out.packed(schema::multi_discrete_space::kShape, space.shape);
  out.varint(schema::multi_discrete_space::kDtype, static_cast<std::uint64_t>(space.dtype));
}

void write_text_space(WireWriter& out, const Space& space) {
  const WireWriter::Nested text(out, schema::space::kText);
  out.varint(schema::text_space::kMinLength, space.min_length);
  out.varint(schema::text_space::kMaxLength, space.max_length);
  out.bytes(schema::text_space::kCharset, space.charset);
}

void write_space(WireWriter& out, int field, const Space& space, std::string& fault) {
  const WireWriter::Nested message(out, field);
  if (space.kind == Space::Kind::kBox) write_box(out, space, fault);
  if (space.kind == Space::Kind::kDiscrete) write_discrete(out, space);
  if (space.kind == Space::Kind::kMultiDiscrete) write_multi_discrete(out, space);
  if (space.kind == Space::Kind::kText) write_text_space(out, space);
  if (space.kind == Space::Kind::kMultiBinary) {
    const WireWriter::Nested binary(out, schema::space::kMultiBinary);
    out.packed(schema::multi_binary_space::kShape, space.shape);
  } else if (space.kind == Space::Kind::kTuple) {
    const WireWriter::Nested tuple(out, schema::space::kTuple);
    for (const Space& part : space.parts) write_space(out, schema::tuple_space::kSpaces, part, fault);
  } else if (space.kind == Space::Kind::kEntityList) {
    const WireWriter::Nested list(out, schema::space::kEntityList);
    write_space(out, schema::entity_list_space::kItem, space.parts[0], fault);
    out.varint(schema::entity_list_space::kMaxLength, space.max_length);
  } else if (space.kind == Space::Kind::kDict) {
    const WireWriter::Nested dict(out, schema::space::kDict);
    for (std::size_t i = 0; i < space.parts.size(); ++i) {
      const WireWriter::Nested entry(out, schema::dict_space::kEntries);
      out.bytes(schema::named_space::kName, space.names[i]);
      write_space(out, schema::named_space::kSpace, space.parts[i], fault);
    }
  }
}

void write_behavior(WireWriter& out, const BehaviorSpec& behavior, std::string& fault) {
  const WireWriter::Nested message(out, schema::hello::kBehaviors);
  out.bytes(schema::behavior::kName, behavior.behavior_name);
  write_space(out, schema::behavior::kObservationSpace, behavior.observation_space, fault);
  write_space(out, schema::behavior::kActionSpace, behavior.action_space, fault);
  out.varint(schema::behavior::kCapacity, static_cast<std::uint64_t>(behavior.capacity));
  out.varint(schema::behavior::kHasMasks, behavior.has_masks ? 1 : 0);
}

void write_arenas(WireWriter& out, const SimulatorSpec& spec, std::string& fault) {
  const WireWriter::Nested message(out, schema::hello::kArenas);
  out.varint(schema::arenas::kCount, static_cast<std::uint64_t>(spec.arena_count));
  for (const Seat& seat : spec.roster) {
    const WireWriter::Nested entry(out, schema::arenas::kRoster);
    out.bytes(schema::seat::kName, seat.name);
    out.bytes(schema::seat::kBehavior, seat.behavior);
    out.bytes(schema::seat::kTeam, seat.team);
  }
  if (spec.state_space.kind != Space::Kind::kNone)
    write_space(out, schema::arenas::kStateSpace, spec.state_space, fault);
}

void write_parameter(WireWriter& out, const Parameter& parameter, std::string& fault) {
  const WireWriter::Nested message(out, schema::hello::kParameters);
  out.bytes(schema::parameter::kName, parameter.name);
  write_value(out, schema::parameter::kDefaultValue, parameter.default_value, fault);
  if (parameter.low) out.real(schema::parameter::kLow, *parameter.low);
  if (parameter.high) out.real(schema::parameter::kHigh, *parameter.high);
  for (const Value& choice : parameter.choices) write_value(out, schema::parameter::kChoices, choice, fault);
  out.bytes(schema::parameter::kDescription, parameter.description);
}

/// A map is a list of entries, of which the last with a key wins.
void write_labels(WireWriter& out, const Labels& labels) {
  for (const auto& [key, value] : labels) {
    const WireWriter::Nested entry(out, schema::hello::kLabels);
    out.bytes(1, key);
    out.bytes(2, value);
  }
}

std::vector<int> capabilities(const SimulatorSpec& spec, const Options& options, bool has_plan) {
  namespace capability = schema::capability;
  std::vector<int> offered{capability::kAttachments};
  if (spec.partial_resets) offered.push_back(capability::kRestart);
  if (spec.partial_resets && spec.settling_steps == 0 && !spec.action_timeout)
    offered.push_back(capability::kPartialReset);
  if (options.compress) offered.push_back(capability::kCompression);
  if (spec.has_player) offered.push_back(capability::kDemonstration);
  if (has_plan) offered.push_back(capability::kPlannedFrames);
  return offered;
}

std::string random_id() {
  std::random_device random;
  std::string id(32, '0');
  std::generate(id.begin(), id.end(), [&random] { return "0123456789abcdef"[random() % 16]; });
  return id;
}

void write_declarations(WireWriter& out, const Simulator& simulator, std::string& fault) {
  if (simulator.behaviors.empty()) write_behavior(out, simulator, fault);
  for (const Behavior* behavior : simulator.behaviors) write_behavior(out, *behavior, fault);
  if (simulator.arena_count > 0) write_arenas(out, simulator, fault);
  for (const Parameter& parameter : simulator.parameters) write_parameter(out, parameter, fault);
  out.real(schema::hello::kStepDuration, simulator.step_duration);
  out.varint(schema::hello::kMaxEpisodeSteps, simulator.max_episode_steps);
  out.real(schema::hello::kMaxEpisodeSeconds, simulator.max_episode_seconds);
  for (const std::string& mode : simulator.render_modes) out.bytes(schema::hello::kRenderModes, mode);
  out.varint(schema::hello::kHardware, simulator.hardware ? 1 : 0);
  if (!simulator.action_timeout) return;
  const WireWriter::Nested real_time(out, schema::hello::kRealTime);
  out.real(schema::real_time::kActionTimeout, *simulator.action_timeout);
}

}  // namespace

std::string write_hello(const Simulator& simulator, const Options& options, std::optional<std::uint32_t> launch_index,
                        bool has_plan, std::string& fault) {
  WireWriter hello, request;
  hello.varint(schema::hello::kProtocolVersion, kProtocolVersion);
  hello.packed(schema::hello::kCapabilities, capabilities(simulator, options, has_plan));
  hello.bytes(schema::hello::kName, simulator.name);
  write_labels(hello, simulator.labels);
  write_labels(hello, options.labels);
  hello.bytes(schema::hello::kInstanceId, random_id());
  if (launch_index) hello.varint(schema::hello::kLaunchIndex, *launch_index);
  write_declarations(hello, simulator, fault);
  request.bytes(schema::exchange_request::kHello, hello.data);
  return request.data;
}

}  // namespace envbridge::detail
