// The tcp lane's handshake. docs/reference/protocol.md gives the bytes.
#include "socket_link.h"
#include "text.h"

namespace envbridge::detail {
namespace {

constexpr std::string_view kMagic = "ENVBRDG1";
constexpr char kWantTcp = 0, kWantShm = 1;
constexpr char kOfferShm = 1, kRefused = 2;
constexpr double kDialSeconds = 10;

/// After a failure, each call does nothing.
struct Handshake {
  ByteStream& stream;
  const WaitBudget& budget;
  Ending& failure;

  void write(std::string_view bytes) const {
    while (!bytes.empty() && budget.lasts(failure)) {
      bytes.remove_prefix(stream.write(bytes, {}, failure));
      if (!bytes.empty()) stream.wait(kWaitSlice, true);
    }
  }

  std::string read(std::size_t size) const {
    std::string bytes(size, '\0');
    for (std::size_t filled = 0; filled < size && budget.lasts(failure);) {
      const std::size_t count = stream.read({&bytes[filled], size - filled}, failure);
      if (count == 0) stream.wait(kWaitSlice, false);
      filled += count;
    }
    return bytes;
  }

  SharedMemory ask_for_lane(const std::string& token, bool wants_shm) const {
    const std::string code_and_length{wants_shm ? kWantShm : kWantTcp, static_cast<char>(token.size() % 256),
                                      static_cast<char>(token.size() / 256)};
    write(join({kMagic, code_and_length, token}));
    const std::string magic = read(kMagic.size());
    if (failure) {
      failure.reason += " in the handshake; both ends or neither must use TLS";
    } else if (magic != kMagic) {
      failure = {
          "the other end does not speak envbridge's tcp lane; check the port (gRPC has its own), and that both ends or "
          "neither use TLS",
          true};
    }
    const std::string answer = read(3);
    const std::string detail =
        read(static_cast<std::uint8_t>(answer[1]) + std::size_t{256} * static_cast<std::uint8_t>(answer[2]));
    if (answer[0] == kRefused) failure = {"the server refused this simulator: " + printable(detail), true};
    if (answer[0] != kOfferShm) return {};
    SharedMemory memory = wants_shm ? SharedMemory::attach(detail) : SharedMemory();
    write(std::string(1, memory ? '\1' : '\0'));
    return memory;
  }
};

}  // namespace

std::unique_ptr<Link> dial_socket(const Lane& lane, const Route& route, const Cancelled& cancelled, Ending& failure) {
  const WaitBudget budget(kDialSeconds, cancelled);
  std::unique_ptr<ByteStream> stream = connect_socket(lane, route.keepalive, budget, failure);
  if (stream && route.tls) stream = start_tls(std::move(stream), lane, route, budget, failure);
  if (!stream) return nullptr;
  SharedMemory memory = Handshake{*stream, budget, failure}.ask_for_lane(route.token, lane.name == "shm");
  return failure ? nullptr : std::make_unique<SocketLink>(std::move(stream), std::move(memory));
}

}  // namespace envbridge::detail
