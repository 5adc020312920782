// Dials with back-off and says Hello, on a thread of its own, so that the engine never waits for a name or a handshake.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "link.h"
#include "response.h"

namespace envbridge::detail {

class Dialler {
 public:
  struct News {
    /// Set once the server has welcomed the simulator.
    std::unique_ptr<Link> link;
    Welcome welcome;
    /// Set when the first try fails, and again, as final, if it gives up.
    Ending failure;
  };

  /// The link that was lost, if any, is closed on the thread too. The route and Hello must outlive the dialler.
  Dialler(const Route& route, const std::string& hello, std::unique_ptr<Link> lost);
  Dialler(const Dialler&) = delete;
  Dialler& operator=(const Dialler&) = delete;
  ~Dialler();

  /// What has happened since the last call, after waiting at most this long for something to.
  News take(double seconds);

 private:
  void run(std::unique_ptr<Link> lost);
  News try_lanes();
  News try_lane(const Lane& lane);
  void pause(double seconds);

  const Route& route_;
  const std::string& hello_;
  Cancelled cancelled_{false};
  std::mutex mutex_;
  std::condition_variable changed_;
  News news_;
  std::thread thread_;
};

}  // namespace envbridge::detail
