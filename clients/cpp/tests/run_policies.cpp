// Runs a PolicyRunner for each case in the JSON file at cases=. tests/cpp/policy_cases.py writes that and reads this.
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "layout.h"
#include "policy/json.h"
#include "programs.h"
#include "system.h"

namespace testing {
namespace {

using envbridge::Dtype;
using envbridge::Space;
using envbridge::detail::Json;

template <class T>
std::vector<T> whole_numbers(const Json& list) {
  std::vector<T> found;
  for (const double number : list.numbers) found.push_back(static_cast<T>(number));
  return found;
}

Space read_space(const Json& json) {
  const std::string& kind = json["kind"].text;
  const envbridge::Shape shape = whole_numbers<std::uint32_t>(json["shape"]);
  if (kind == "flags") return Space::multi_binary(shape);
  if (kind == "list") return Space::entity_list(read_space(json["item"]), shape.at(0));
  if (kind == "choices") {
    return Space::multi_discrete(whole_numbers<std::int64_t>(json["sizes"]),
                                 whole_numbers<std::int64_t>(json["starts"]));
  }
  if (kind == "box") {
    Space box = Space::box_between(json["low"].numbers, json["high"].numbers, static_cast<Dtype>(json["dtype"].number));
    box.shape = shape;
    return box;
  }
  std::vector<std::pair<std::string, Space>> parts;
  for (const std::string& name : json["parts"].names) parts.emplace_back(name, read_space(json["parts"][name]));
  return Space::dict(parts);
}

/// JSON has no NaN, so a text stands for one.
void write_leaves(const Json& leaves, envbridge::Writer& out) {
  for (const std::string& pointer : leaves.names) {
    out.write(envbridge::detail::key_of(pointer), leaves[pointer].numbers);
    if (!leaves[pointer].items.empty()) out.write(envbridge::detail::key_of(pointer), std::nan(""));
  }
}

template <class T>
void print_values(const envbridge::Actions& action, const envbridge::detail::Leaf& leaf) {
  if (leaf.dtype != envbridge::dtype_of<T>()) return;
  std::string line = "action\t" + leaf.pointer;
  for (const T value : action.values<T>(leaf.key())) {
    std::array<char, 32> digits{};
    static_cast<void>(std::snprintf(digits.data(), digits.size(), "\t%.17g", static_cast<double>(value)));
    line += digits.data();
  }
  print(line);
}

void run_case(const Json& json) {
  envbridge::BehaviorSpec spec;
  spec.behavior_name = json["behavior"].text;
  spec.observation_space = read_space(json["observation_space"]);
  spec.action_space = read_space(json["action_space"]);
  spec.has_masks = json["has_masks"].number != 0;
  std::string ignored;
  const envbridge::detail::Layout actions(spec.action_space, "", ignored);
  const bool has_path = json["path"].kind == Json::Kind::kText;
  envbridge::PolicyRunner runner(has_path ? envbridge::ExportedPolicy::load(json["path"].text)
                                          : envbridge::ExportedPolicy::parse(json["contents"].text),
                                 spec);
  print("case");
  for (const Json& step : json["steps"].items) {
    if (step["begins"].number != 0) runner.reset();
    write_leaves(step["observation"], runner.observation());
    if (!step["masks"].names.empty()) write_leaves(step["masks"], runner.mask());
    const std::string& seed = step["seed"].text;
    const envbridge::Actions action =
        seed.empty() ? runner.decide() : runner.decide(std::strtoull(seed.c_str(), nullptr, 10));
    print("step");
    for (const envbridge::detail::Leaf& leaf : actions.leaves) {
      print_values<float>(action, leaf);
      print_values<double>(action, leaf);
      print_values<std::int8_t>(action, leaf);
      print_values<std::int64_t>(action, leaf);
    }
  }
  for (const std::string& warning : runner.warnings()) print("warning\t" + warning);
  print("error\t" + runner.error());
}

}  // namespace

int run_policies(const Arguments& arguments) {
  std::string problem;
  const std::string text = envbridge::detail::read_file(arguments.text("cases"), problem);
  const Json cases = envbridge::detail::parse_json(text, problem);
  for (const Json& json : cases.items) run_case(json);
  return problem.empty() ? 0 : 2;
}

}  // namespace testing
