#include "response.h"

#include <algorithm>

#include "schema.h"
#include "text.h"

namespace envbridge::detail {
namespace {

void read_ids(WireReader& message, Chosen& chosen) {
  for (const std::uint64_t id : message.varints()) {
    chosen.ids.push_back(static_cast<int>(std::min<std::uint64_t>(id, INT32_MAX)));
  }
}

void read_seeds(WireReader& message, Chosen& chosen) {
  for (const std::uint64_t code : message.varints()) {
    const std::int64_t seed = from_zigzag(code);
    chosen.seeds.push_back(seed < 0 ? Seed() : static_cast<std::uint64_t>(seed));
  }
}

void fill_seeds(Chosen& chosen, std::string& fault) {
  if (!chosen.seeds.empty() && chosen.seeds.size() != chosen.ids.size()) {
    blame(fault, {"a selection has ", chosen.seeds.size(), " seeds for ", chosen.ids.size(), " ids"});
  }
  chosen.seeds.resize(chosen.ids.size());
}

Chosen read_agents(WireReader message) {
  Chosen chosen;
  while (message.next()) {
    if (message.field() == schema::agent_selection::kBehavior)
      chosen.behavior = static_cast<std::uint32_t>(message.varint());
    if (message.field() == schema::agent_selection::kIds) read_ids(message, chosen);
    if (message.field() == schema::agent_selection::kSeeds) read_seeds(message, chosen);
  }
  fill_seeds(chosen, message.fault());
  return chosen;
}

Targets read_targets(WireReader message) {
  Targets targets;
  while (message.next()) {
    if (message.field() == schema::selection::kAgents) targets.agents.push_back(read_agents(message.message()));
    if (message.field() == schema::selection::kArenas) read_ids(message, targets.arenas);
    if (message.field() == schema::selection::kArenaSeeds) read_seeds(message, targets.arenas);
  }
  fill_seeds(targets.arenas, message.fault());
  return targets;
}

ActionBatch::Column read_column(WireReader message, std::string_view attachment) {
  ActionBatch::Column column;
  while (message.next()) {
    if (message.field() == schema::column::kKey) column.pointer = message.bytes();
    if (message.field() == schema::column::kTensor) column.tensor = read_tensor(message.message(), attachment);
  }
  return column;
}

ActionBatch read_actions(WireReader message, std::string_view attachment) {
  namespace field = schema::actions;
  ActionBatch batch;
  while (message.next()) {
    if (message.field() == field::kBehavior) batch.behavior = static_cast<std::uint32_t>(message.varint());
    if (message.field() == field::kCount) batch.count = static_cast<std::uint32_t>(message.varint());
    if (message.field() == field::kIds) batch.ids = read_tensor(message.message(), attachment);
    if (message.field() == field::kActions) batch.columns.push_back(read_column(message.message(), attachment));
  }
  return batch;
}

void read_step(WireReader message, std::string_view attachment, Response& step) {
  namespace field = schema::step;
  step.kind = Response::Kind::kStep;
  while (message.next()) {
    if (message.field() == field::kActions) step.actions.push_back(read_actions(message.message(), attachment));
    if (message.field() == field::kReset) step.reset = read_targets(message.message());
    if (message.field() == field::kTruncate) step.truncate = read_targets(message.message());
    if (message.field() == field::kRestart) step.restart = message.varint() != 0;
    if (message.field() == field::kDemonstration) step.demonstration = message.varint() != 0;
  }
}

void read_reset(WireReader message, std::string_view attachment, Response& reset) {
  namespace field = schema::reset;
  reset.kind = Response::Kind::kReset;
  while (message.next()) {
    if (message.field() == field::kEverything) reset.everything = message.varint() != 0;
    if (message.field() == field::kSeed) reset.seed = message.varint();
    if (message.field() == field::kTargets) reset.reset = read_targets(message.message());
    if (message.field() == field::kOptions) reset.values.push_back(read_named_value(message.message(), attachment));
  }
}

void read_parameters(WireReader message, std::string_view attachment, Response& command) {
  command.kind = Response::Kind::kSetParameters;
  while (message.next()) {
    if (message.field() != schema::set_parameters::kValues) continue;
    command.values.push_back(read_named_value(message.message(), attachment));
  }
}

void read_text(WireReader message, int field, Response::Kind kind, Response& response) {
  response.kind = kind;
  while (message.next()) {
    if (message.field() == field) response.text = message.bytes();
  }
}

void read_command(WireReader message, std::string_view attachment, Response& command) {
  namespace field = schema::command;
  using Kind = Response::Kind;
  while (message.next()) {
    if (message.field() == field::kNumber) command.number = message.varint();
    if (message.field() == field::kStep) read_step(message.message(), attachment, command);
    if (message.field() == field::kReset) read_reset(message.message(), attachment, command);
    if (message.field() == field::kSetParameters) read_parameters(message.message(), attachment, command);
    if (message.field() == field::kRender) read_text(message.message(), schema::render::kMode, Kind::kRender, command);
    if (message.field() == field::kRelease) command.kind = Kind::kRelease;
    if (message.field() == field::kQuit) command.kind = Kind::kQuit;
  }
}

void read_welcome(WireReader message, Response& response) {
  namespace field = schema::welcome;
  response.kind = Response::Kind::kWelcome;
  Welcome& welcome = response.welcome;
  const auto number = [&message] { return static_cast<std::uint32_t>(message.varint()); };
  while (message.next()) {
    if (message.field() == field::kProtocolVersion) welcome.protocol_version = number();
    if (message.field() == field::kMaxFrameBytes) welcome.max_frame_bytes = number();
    if (message.field() == field::kMaxAgents) welcome.max_agents = number();
    if (message.field() == field::kMaxNesting) welcome.max_nesting = number();
    if (message.field() != field::kCapabilities) continue;
    for (const std::uint64_t capability : message.varints()) welcome.capabilities.push_back(capability);
  }
}

}  // namespace

bool Welcome::accepts(int capability) const {
  return std::count(capabilities.begin(), capabilities.end(), static_cast<std::uint64_t>(capability)) > 0;
}

void Chosen::add(int id, Seed seed) {
  ids.push_back(id);
  seeds.push_back(seed);
}

Response read_response(std::string_view message, std::string_view attachment, std::string& fault) {
  namespace field = schema::exchange_response;
  bool has_kind = false;
  for (WireReader envelope(message, fault); envelope.next();) {
    has_kind = has_kind || envelope.field() != field::kAttachment;
    if (envelope.field() == field::kAttachment && attachment.empty()) attachment = envelope.bytes();
  }
  Response response;
  if (!has_kind && !attachment.empty()) {
    response.kind = Response::Kind::kPlannedStep;
    response.text = attachment;
  }
  for (WireReader envelope(message, fault); envelope.next();) {
    if (envelope.field() == field::kCommand) read_command(envelope.message(), attachment, response);
    if (envelope.field() == field::kWelcome) read_welcome(envelope.message(), response);
    if (envelope.field() != field::kRefusal) continue;
    read_text(envelope.message(), schema::refusal::kReason, Response::Kind::kRefusal, response);
  }
  return response;
}

}  // namespace envbridge::detail
