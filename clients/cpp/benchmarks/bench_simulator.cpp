// A simulator that does no work, so that benchmarks/step.py times only the bridge.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "envbridge/envbridge.h"

namespace {

/// With --endings, the agents take turns to end, so that 2% of them do in each step.
constexpr int kEpisodeSteps = 50;

template <class T>
class Idle final : public envbridge::Simulator {
 public:
  Idle(std::uint32_t agents, std::uint32_t action_size, const envbridge::Shape& shape, bool has_endings)
      : has_endings_(has_endings) {
    name = "idle";
    capacity = static_cast<int>(agents);
    observation_space = envbridge::Space::box(0, 255, shape, envbridge::dtype_of<T>());
    action_space = envbridge::Space::box(-1, 1, {action_size});
    for (const std::uint32_t length : shape) row_size_ *= length;
    observations_.resize(agents * row_size_);
    for (std::size_t i = 0; i < observations_.size(); ++i) observations_[i] = static_cast<T>(i * 97 % 251);
  }

  void observe_batch(envbridge::Ids agents, envbridge::Writer& observations) override {
    observations.write(envbridge::Span<const T>(observations_.data(), agents.size() * row_size_));
  }
  void reward_batch(envbridge::Ids /*agents*/, envbridge::Span<double> rewards) override {
    std::fill(rewards.begin(), rewards.end(), 1.0);
  }
  void act_batch(envbridge::Ids /*agents*/, const envbridge::Actions& /*actions*/) override {}
  void completion_batch(envbridge::Ids agents, envbridge::Span<envbridge::Completion> completions) override {
    if (!has_endings_) return;
    turn_ = (turn_ + 1) % kEpisodeSteps;
    for (std::size_t row = 0; row < agents.size(); ++row) {
      if (agents[row] % kEpisodeSteps == turn_) completions[row] = envbridge::Completion::kTerminated;
    }
  }
  void reset_batch(envbridge::Ids /*agents*/, envbridge::Span<const envbridge::Seed> /*seeds*/,
                   const envbridge::Value& /*options*/) override {}
  void info_batch(envbridge::Ids /*agents*/, const envbridge::Info& rows) override {
    if (has_endings_) rows.set("score", 1.0);
  }
  void deciding_batch(envbridge::Ids /*agents*/, envbridge::Span<bool> /*flags*/) override {}

 private:
  bool has_endings_;
  int turn_ = 0;
  std::size_t row_size_ = 1;
  std::vector<T> observations_;
};

template <class T>
int serve(const envbridge::Shape& sizes, bool has_endings, const envbridge::Options& options) {
  Idle<T> simulator(sizes[0], sizes[1], {sizes.begin() + 2, sizes.end()}, has_endings);
  envbridge::Client client(simulator, options);
  while (client.wait() == envbridge::Next::kAdvance) client.advanced();
  return client.failed() ? 1 : 0;
}

}  // namespace

int main(int count, char** arguments) {
  envbridge::Options options;
  envbridge::Shape sizes;
  bool has_endings = false;
  const std::string dtype = count > 3 ? arguments[3] : "";
  for (int i = 1; i < count; ++i) {
    const std::string argument = arguments[i];
    if (argument == "--transport" && i + 1 < count) {
      options.transport = arguments[++i];
    } else if (argument == "--compress") {
      options.compress = true;
    } else if (argument == "--endings") {
      has_endings = true;
    } else if (i != 3) {
      sizes.push_back(static_cast<std::uint32_t>(std::strtoul(arguments[i], nullptr, 10)));
    }
  }
  if (sizes.size() >= 3 && std::count(sizes.begin(), sizes.end(), 0) == 0) {
    if (dtype == "float32") return serve<float>(sizes, has_endings, options);
    if (dtype == "uint8") return serve<std::uint8_t>(sizes, has_endings, options);
  }
  static_cast<void>(std::fputs(
      "usage: envbridge_bench_simulator AGENTS ACTION_SIZE float32|uint8 DIM... [--transport LANE] [--compress] "
      "[--endings]\n",
      stderr));
  return 2;
}
