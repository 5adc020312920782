#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "programs.h"

namespace testing {

std::string Arguments::text(std::string_view name, const char* fallback) const {
  for (const std::string& argument : all) {
    if (argument.rfind(std::string(name) + "=", 0) == 0) return argument.substr(name.size() + 1);
  }
  return fallback;
}

int Arguments::number(std::string_view name) const {
  return static_cast<int>(std::strtol(text(name).c_str(), nullptr, 10));
}

envbridge::Options Arguments::options() const {
  envbridge::Options options;
  options.address = text("address");
  options.transport = text("transport", "auto");
  options.tls_ca = text("tls_ca");
  options.tls_name = text("tls_name");
  options.compress = number("compress") != 0;
  if (!text("token").empty()) options.token = text("token");
  if (!text("label").empty()) options.labels = {{"site", text("label")}};
  if (!text("redial").empty()) options.redial = number("redial") != 0;
  if (!text("connect_timeout").empty()) options.connect_timeout = number("connect_timeout");
  if (!text("keepalive").empty()) options.keepalive = number("keepalive");
  if (!text("policy").empty()) options.policy = envbridge::ExportedPolicy::load(text("policy"));
  if (!text("own_policy").empty()) {
    options.policies = {{text("owner"), envbridge::ExportedPolicy::load(text("own_policy"))}};
  }
  if (!text("seed").empty()) options.seed = number("seed");
  options.sample_actions = number("sample") != 0;
  return options;
}

void print(std::string_view line) {
  static_cast<void>(std::fwrite(line.data(), 1, line.size(), stdout));
  static_cast<void>(std::fputc('\n', stdout));
  static_cast<void>(std::fflush(stdout));
}

int report_end(const envbridge::Client& client) {
  print("stopped: " + client.stop_reason());
  // The sanitizers exit with 1.
  return client.failed() ? 3 : 0;
}

int serve(envbridge::Simulator& simulator, const Arguments& arguments,
          const std::function<void(envbridge::Client&)>& step) {
  const bool polls = arguments.number("poll") != 0;
  envbridge::Client client(simulator, arguments.options());
  const int last_step = arguments.number("steps");
  for (int steps = 0;;) {
    const envbridge::Next next = polls ? client.poll() : client.wait();
    if (next == envbridge::Next::kStop) return report_end(client);
    if (next == envbridge::Next::kHold) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    } else {
      step(client);
      if (++steps == last_step) client.close();
    }
  }
}

}  // namespace testing

int main(int count, char** given) {
  const testing::Arguments arguments{{given + 1, given + count}};
  const std::string program = count > 1 ? given[1] : "";
  if (program == "brawl") return testing::brawl(arguments);
  if (program == "echo") return testing::echo(arguments);
#ifndef _WIN32
  if (program == "fake_robot") return testing::fake_robot(arguments);
#endif
  if (program == "faulty") return testing::faulty(arguments);
  if (program == "run_policies") return testing::run_policies(arguments);
  if (program == "swarm") return testing::swarm(arguments);
  if (program == "tally") return testing::tally(arguments);
  if (program == "decode_frames") return testing::decode_frames(arguments);
  return program == "golden_simulator" ? testing::golden_simulator(arguments) : 2;
}
