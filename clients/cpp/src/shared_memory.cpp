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

std::shared_ptr<void> map_file(const std::string& path, std::size_t& size) {
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return nullptr;
  size = static_cast<std::size_t>(lseek(file, 0, SEEK_END));
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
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
  std::size_t size = 0;
  const std::shared_ptr<void> mapping = is_servers_memory(path) ? map_file(path, size) : nullptr;
  const std::uint64_t needed = kProofBytes + std::uint64_t{2} * offered.half;
  auto* start = static_cast<char*>(mapping.get());
  if (!mapping || size < needed || std::memcmp(start, offered.proof.data(), offered.proof.size()) != 0) return {};
  SharedMemory memory{mapping, {start + kProofBytes, offered.half}, {start + kProofBytes + offered.half, offered.half}};
  if (size >= needed + 2 * kMailboxBytes && size % kMailboxBytes == 0)
    memory.mailboxes = start + size - 2 * kMailboxBytes;
  return memory;
}

}  // namespace envbridge::detail

#else

namespace envbridge::detail {

SharedMemory SharedMemory::attach(std::string_view /*offer*/) { return {}; }

}  // namespace envbridge::detail

#endif
