// Observes its last action, in every kind of space, through the batched callbacks.
#include <algorithm>
#include <array>

#include "programs.h"

namespace testing {
namespace {

using envbridge::Dtype;
using envbridge::Space;

class Echo final : public envbridge::Simulator {
 public:
  /// Without text, its steps and ticks fit planned frames.
  Echo(std::uint32_t side, bool has_text) : side_(side), has_text_(has_text) {
    name = "echo";
    capacity = 3;
    labels = {{"site", "here"}, {"kind", "echo"}};
    action_space = Space::dict({{"real", Space::box(-1, 1, {2}, Dtype::kFloat64)},
                                {"a/b", Space::tuple({Space::discrete(4, -1), Space::multi_discrete({2, 3}, {5, 0})})},
                                {"bits", Space::multi_binary({2})},
                                {"word", has_text ? Space::text(0, 8, "ab\xC3\xA9") : Space::discrete(1)}});
    observation_space =
        Space::dict({{"action", action_space},
                     {"single", Space::box_between({-1, -2}, {1, envbridge::kInfinity})},
                     {"half", Space::box(-1.5, 65504, {2}, Dtype::kFloat16)},
                     {"huge", Space::box(-envbridge::kInfinity, envbridge::kInfinity, {}, Dtype::kUint64)},
                     {"camera", Space::box(0, 255, {side, side, 3}, Dtype::kUint8)}});
    parameters = {
        {"fog", false}, {"wind", 0.5, -2, 2, "Metres a second."}, {"map", "desert", {}, {}, "", {"desert", "moor"}}};
    render_modes = {"rgb_array", "ansi"};
  }

  void reset_batch(envbridge::Ids agents, envbridge::Span<const envbridge::Seed> /*seeds*/,
                   const envbridge::Value& options) override {
    for (const int agent : agents) heard(agent) = Heard();
    options_ = options;
  }

  void act_batch(envbridge::Ids agents, const envbridge::Actions& actions) override {
    for (std::size_t row = 0; row < agents.size(); ++row) {
      Heard& one = heard(agents[row]);
      std::copy_n(&actions.values<double>("real")[2 * row], 2, one.real.begin());
      std::copy_n(actions[row].values<std::int64_t>("a~1b/1").data(), 2, one.pair.begin());
      std::copy_n(actions[row].values<std::int8_t>("bits").data(), 2, one.bits.begin());
      one.choice = actions[row].choice("a~1b/0");
      if (has_text_) one.word = actions[row].text("word");
    }
  }

  void observe_batch(envbridge::Ids agents, envbridge::Writer& out) override {
    for (const int agent : agents) {
      const Heard& one = heard(agent);
      for (const char* key : {"action/real", "single", "half"}) out.write(key, one.real);
      out.write("action/a~1b/0", one.choice);
      out.write("action/a~1b/1", one.pair);
      out.write("action/bits", one.bits);
      if (has_text_) {
        out.write_text("action/word", one.word);
      } else {
        out.write("action/word", 0);
      }
      out.write("huge", UINT64_MAX - static_cast<unsigned>(agent));
      const envbridge::Span<std::uint8_t> pixels = out.reserve<std::uint8_t>("camera", std::size_t{3} * side_ * side_);
      std::fill(pixels.begin(), pixels.end(), static_cast<std::uint8_t>(std::int64_t{10} * agent + one.choice + 1));
      pixels[pixels.size() - 1] = 255;
    }
  }

  void reward_batch(envbridge::Ids agents, envbridge::Span<double> rewards) override {
    for (std::size_t row = 0; row < agents.size(); ++row) rewards[row] = heard(agents[row]).real[0];
  }

  void completion_batch(envbridge::Ids /*agents*/, envbridge::Span<envbridge::Completion> /*completions*/) override {}

  void info_batch(envbridge::Ids agents, const envbridge::Info& rows) override {
    for (const char* key : {"fog", "wind"}) rows.set(key, parameter(key));
    if (has_text_) rows.set("map", parameter("map"));
    rows.set("releases", releases_);
    rows[0].set("options", options_["echo"]);
    for (std::size_t row = 0; row < agents.size(); ++row)
      rows[row].set("real", envbridge::Tensor::of(heard(agents[row]).real.data(), {2}));
  }

  std::vector<envbridge::Value> render(std::string_view mode) override {
    const std::array<std::uint8_t, 6> pixels{1, 2, 3, 4, 5, 6};
    if (mode == "ansi") return {"one", "two", "three"};
    return {envbridge::Tensor::of(pixels.data(), {1, 2, 3})};
  }

  void on_release() override { ++releases_; }

 private:
  struct Heard {
    std::array<double, 2> real{};
    std::array<std::int64_t, 2> pair{5, 0};
    std::array<std::int8_t, 2> bits{};
    std::int64_t choice = 0;
    std::string word;
  };

  Heard& heard(int agent) { return heard_.at(static_cast<std::size_t>(agent)); }

  std::uint32_t side_;
  bool has_text_;
  std::array<Heard, 3> heard_;
  envbridge::Value options_;
  int releases_ = 0;
};

}  // namespace

int echo(const Arguments& arguments) {
  Echo world(static_cast<std::uint32_t>(std::max(arguments.number("side"), 2)), arguments.number("no_text") == 0);
  return serve(world, arguments, [](envbridge::Client& client) { client.advanced(0.125); });
}

}  // namespace testing
