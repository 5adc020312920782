#include "shared_memory.h"

#ifdef __linux__

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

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

std::shared_ptr<void> map_file(const std::string& path, std::size_t size) {
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return nullptr;
  // Touching a page past the end of a shorter file would be a SIGBUS.
  const bool is_whole = lseek(file, 0, SEEK_END) == static_cast<off_t>(size);
  void* start = is_whole ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  close(file);
  if (start == MAP_FAILED) return nullptr;
  return {start, [size](void* mapped) { munmap(mapped, size); }};
}

}  // namespace

SharedMemory SharedMemory::attach(std::string_view offer) {
  Offer offered{};
  if (offer.size() != sizeof offered) return {};
  std::memcpy(&offered, offer.data(), sizeof offered);
  const std::string path = "/proc/" + std::to_string(offered.process) + "/fd/" + std::to_string(offered.descriptor);
  const std::size_t half = offered.half;
  const std::shared_ptr<void> mapping = is_servers_memory(path) ? map_file(path, kProofBytes + 2 * half) : nullptr;
  if (!mapping || std::memcmp(mapping.get(), offered.proof.data(), offered.proof.size()) != 0) return {};
  char* halves = static_cast<char*>(mapping.get()) + kProofBytes;
  return {mapping, {halves, half}, {halves + half, half}};
}

}  // namespace envbridge::detail

#else

namespace envbridge::detail {

SharedMemory SharedMemory::attach(std::string_view /*offer*/) { return {}; }

}  // namespace envbridge::detail

#endif
