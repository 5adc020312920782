// The programs that tests/cpp run, as `envbridge_test_simulator PROGRAM NAME=VALUE...`.
#pragma once

#include <string>
#include <vector>

#include "envbridge/envbridge.h"

namespace testing {

struct Arguments {
  std::string text(std::string_view name, const char* fallback = "") const;
  int number(std::string_view name) const;
  envbridge::Options options() const;

  std::vector<std::string> all;
};

/// Blocks, or with poll=1 polls as an engine would, for at most steps= if given. Prints why it stopped, and returns the
/// exit code.
int serve(envbridge::Simulator& simulator, const Arguments& arguments,
          const std::function<void(envbridge::Client&)>& step);
int report_end(const envbridge::Client& client);
void print(std::string_view line);

int brawl(const Arguments& arguments);
int echo(const Arguments& arguments);
int fake_robot(const Arguments& arguments);
int faulty(const Arguments& arguments);
int run_policies(const Arguments& arguments);
int swarm(const Arguments& arguments);
int tally(const Arguments& arguments);
int decode_frames(const Arguments& arguments);
int golden_simulator(const Arguments& arguments);

}  // namespace testing
