// The golden frames: prints what the SDK reads in them, and declares the simulator that they belong to.
#include <array>
#include <cstdio>
#include <cstring>

#include "dtype.h"
#include "programs.h"
#include "response.h"
#include "text.h"

namespace testing {
namespace {

namespace sdk = envbridge::detail;
using sdk::join;

template <class Range, class Format>
std::string joined(const Range& items, Format format) {
  std::string text;
  for (const auto& item : items) text += join({text.empty() ? "" : ",", format(item)});
  return text;
}

template <class Range>
std::string numbers(const Range& items) {
  return "[" + joined(items, [](auto item) { return join({item}); }) + "]";
}

std::string quote(std::string_view text) { return join({"\"", text, "\""}); }

const char* flag(bool value) { return value ? "true" : "false"; }

std::vector<double> as_doubles(envbridge::Dtype dtype, const envbridge::Shape& shape, const void* bytes) {
  std::vector<double> values(sdk::element_count(shape));
  sdk::convert(dtype, bytes, envbridge::Dtype::kFloat64, values.data(), values.size());
  return values;
}

std::string tensor_json(envbridge::Dtype dtype, const envbridge::Shape& shape, const void* bytes) {
  return join({R"({"dtype":)", quote(sdk::dtype_name(dtype)), R"(,"shape":)", numbers(shape), R"(,"values":)",
               numbers(as_doubles(dtype, shape, bytes)), "}"});
}

std::string fields_json(const std::vector<envbridge::Value::Field>& fields);

std::string value_json(const envbridge::Value& value) {
  using Kind = envbridge::Value::Kind;
  const envbridge::Tensor& tensor = value.tensor();
  if (value.kind() == Kind::kFlag) return join({R"({"flag":)", flag(value.flag()), "}"});
  if (value.kind() == Kind::kInteger) return join({R"({"integer":)", quote(std::to_string(value.integer())), "}"});
  if (value.kind() == Kind::kNumber) return join({R"({"number":)", value.number(), "}"});
  if (value.kind() == Kind::kText) return join({R"({"text":)", quote(value.text()), "}"});
  if (value.kind() == Kind::kTensor)
    return join({R"({"tensor":)", tensor_json(tensor.dtype, tensor.shape, tensor.bytes.data()), "}"});
  if (value.kind() == Kind::kList) return join({R"({"items":[)", joined(value.items(), value_json), "]}"});
  return value.is_null() ? "{}" : join({R"({"fields":)", fields_json(value.fields()), "}"});
}

std::string fields_json(const std::vector<envbridge::Value::Field>& fields) {
  return "{" +
         joined(fields,
                [](const auto& field) {
                  return join({quote(field.first), ":", value_json(field.second)});
                }) +
         "}";
}

/// The SDK gives each id a seed or none, so no seeds at all are spelled out as "-1".
std::string seeds_json(const sdk::Chosen& chosen) {
  return "[" + joined(chosen.seeds, [](envbridge::Seed seed) { return quote(seed ? std::to_string(*seed) : "-1"); }) +
         "]";
}

std::string targets_json(const sdk::Targets& targets) {
  const auto agents = [](const sdk::Chosen& chosen) {
    return join({R"({"behavior":)", chosen.behavior, R"(,"ids":)", numbers(chosen.ids), R"(,"seeds":)",
                 seeds_json(chosen), "}"});
  };
  return join({R"({"agents":[)", joined(targets.agents, agents), R"(],"arenas":)", numbers(targets.arenas.ids),
               R"(,"arena_seeds":)", seeds_json(targets.arenas), "}"});
}

std::string actions_json(const sdk::ActionBatch& batch) {
  std::vector<double> ids;
  while (ids.size() < batch.count) ids.push_back(static_cast<double>(ids.size()));
  if (batch.ids) ids = as_doubles(batch.ids->dtype, batch.ids->shape, batch.ids->bytes.data());
  const auto column = [](const sdk::ActionBatch::Column& one) {
    return join({quote(one.pointer), ":", tensor_json(one.tensor.dtype, one.tensor.shape, one.tensor.bytes.data())});
  };
  return join({R"({"behavior":)", batch.behavior, R"(,"ids":)", numbers(ids), R"(,"columns":{)",
               joined(batch.columns, column), "}}"});
}

std::string response_json(const sdk::Response& response) {
  using Kind = sdk::Response::Kind;
  const sdk::Welcome& welcome = response.welcome;
  const std::string command = join({R"({"number":)", response.number, R"(,"kind":)"});
  switch (response.kind) {
    case Kind::kWelcome:
      return join({R"({"kind":"welcome","protocol_version":)", welcome.protocol_version, R"(,"max_frame_bytes":)",
                   welcome.max_frame_bytes, R"(,"max_agents":)", welcome.max_agents, R"(,"max_nesting":)",
                   welcome.max_nesting, R"(,"capabilities":)", numbers(welcome.capabilities), "}"});
    case Kind::kRefusal:
      return join({R"({"kind":"refusal","reason":)", quote(response.text), "}"});
    case Kind::kReset:
      return join({command, R"("reset","everything":)", flag(response.everything), R"(,"seed":)",
                   response.seed ? quote(std::to_string(*response.seed)) : "null", R"(,"targets":)",
                   targets_json(response.reset), R"(,"options":)", fields_json(response.values), "}"});
    case Kind::kStep:
      return join({command, R"("step","actions":[)", joined(response.actions, actions_json), R"(],"reset":)",
                   targets_json(response.reset), R"(,"truncate":)", targets_json(response.truncate), R"(,"restart":)",
                   flag(response.restart), R"(,"demonstration":)", flag(response.demonstration), "}"});
    case Kind::kSetParameters:
      return join({command, R"("set_parameters","values":)", fields_json(response.values), "}"});
    case Kind::kRender:
      return join({command, R"("render","mode":)", quote(response.text), "}"});
    default:
      return join({command, response.kind == Kind::kRelease ? R"("release"})"
                            : response.kind == Kind::kQuit  ? R"("quit"})"
                                                            : "null}"});
  }
}

/// In a vector of just its size, so that the sanitizer sees any read past the end.
std::vector<char> read_input(std::size_t size) {
  std::vector<char> bytes(size);
  bytes.resize(size == 0 ? 0 : std::fread(bytes.data(), 1, size, stdin));
  return bytes;
}

}  // namespace

/// Reads frames from stdin, and prints a line for each: JSON, or with sound=1 only whether it was sound.
int decode_frames(const Arguments& arguments) {
  for (std::array<std::uint32_t, 2> sizes{}; std::fread(sizes.data(), 4, 2, stdin) == 2;) {
    const std::vector<char> message = read_input(sizes[0]), attachment = read_input(sizes[1]);
    std::string fault;
    const sdk::Response response = sdk::read_response(sdk::as_bytes(message), sdk::as_bytes(attachment), fault);
    print(!fault.empty() ? fault : arguments.number("sound") != 0 ? "sound" : response_json(response));
  }
  return 0;
}

int golden_simulator(const Arguments& arguments) {
  using envbridge::Space;
  envbridge::Behavior pilots, turrets;
  pilots.behavior_name = "pilot";
  pilots.observation_space = Space::dict(
      {{"camera", Space::box(0, 255, {2, 2, 3}, envbridge::Dtype::kUint8)}, {"position", Space::box(-10, 10, {3})}});
  pilots.action_space = Space::dict({{"fire", Space::discrete(3)}, {"thrust", Space::box(-1, 1, {2})}});
  pilots.capacity = 5;
  pilots.has_masks = true;
  turrets.behavior_name = "turret";
  turrets.observation_space = Space::box(-100, 100, {2});
  turrets.action_space = Space::multi_discrete({3, 2});
  turrets.capacity = 2;
  envbridge::Simulator golden;
  golden.name = "golden";
  golden.labels = {{"site", "lab"}};
  golden.behaviors = {&pilots, &turrets};
  golden.arena_count = 2;
  golden.roster = {{"red_0", "pilot", "red"}, {"blue_0", "pilot", "blue"}};
  golden.state_space = Space::box(-10, 10, {2});
  golden.parameters = {{"fog", false},
                       {"lives", 3, -5, 500, "Lives for each pilot."},
                       {"wind", 0.5, -2, 2},
                       {"map", "desert", {}, {}, "", {"desert", "for\xC3\xAAt"}}};
  golden.step_duration = 0.25;
  golden.max_episode_steps = 300;
  golden.render_modes = {"rgb_array", "ansi"};
  return serve(golden, arguments, [](envbridge::Client& client) { client.advanced(); });
}

}  // namespace testing
