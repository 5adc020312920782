#include "shared_memory.h"

#ifdef __linux__

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string>

namespace envbridge::detail {
namespace {

struct Offer {
  std::uint32_t process, descriptor, half;
  /// The first bytes of the memory.
  std::array<char, 16> proof;
};

constexpr std::size_t kProofBytes = 64;

bool is_servers_memory(const std::string& path) {
  constexpr std::string_view kName = "/memfd:envbridge ";
  std::array<char, kName.size()> target{};
  return readlink(path.c_str(), target.data(), target.size()) > 0 &&
         std::string_view(target.data(), target.size()) == kName;
}

std::shared_ptr<int> open_file(const std::string& path) {
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return nullptr;
  return {new int(file), [](const int* opened) {
            close(*opened);
            delete opened;
          }};
}

}  // namespace

bool Region::reach(std::size_t size) {
  if (size <= mapped_.size()) return true;
  if (size > capacity_) return false;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t with_room = std::min(size + size / 2 + page, capacity_);
  const auto lead = static_cast<std::size_t>(start_ % page);
  const std::size_t length = lead + with_room;
  void* pages = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, *file_, static_cast<off_t>(start_ - lead));
  if (pages == MAP_FAILED) return false;
  mapping_.reset(pages, [length](void* mapped) { munmap(mapped, length); });
  mapped_ = {static_cast<char*>(pages) + lead, with_room};
  return true;
}

SharedMemory SharedMemory::attach(std::string_view offer) {
  Offer offered{};
  if (offer.size() != sizeof offered) return {};
  std::memcpy(&offered, offer.data(), sizeof offered);
  const std::string path = "/proc/" + std::to_string(offered.process) + "/fd/" + std::to_string(offered.descriptor);
  const std::shared_ptr<int> file = is_servers_memory(path) ? open_file(path) : nullptr;
  if (!file) return {};
  decltype(offered.proof) proof{};
  if (read(*file, proof.data(), proof.size()) < 0 || proof != offered.proof) return {};
  // Touching a mapping past the end of its file would kill the engine.
  const auto size = static_cast<std::uint64_t>(std::max<off_t>(lseek(*file, 0, SEEK_END), 0));
  const std::uint64_t needed = kProofBytes + std::uint64_t{2} * offered.half;
  if (size < needed) return {};
  return {{file, kProofBytes, offered.half}, {file, kProofBytes + offered.half, offered.half}};
}

}  // namespace envbridge::detail

#else

namespace envbridge::detail {

bool Region::reach(std::size_t size) {
  static_cast<void>(start_);
  return size == 0;
}

SharedMemory SharedMemory::attach(std::string_view /*offer*/) { return {}; }

}  // namespace envbridge::detail

#endif
