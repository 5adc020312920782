#include "shared_memory.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace envbridge::detail {
namespace {

/// A byte for the kind of file may follow it.
struct Offer {
  std::uint32_t first, second, half;
  /// The first bytes of the memory.
  std::array<char, 16> proof;
};

constexpr std::size_t kProofBytes = 64;
constexpr std::size_t kLeastMapped = 4096;

}  // namespace

bool Region::reach(std::size_t size) {
  if (size <= mapped_.size()) return true;
  if (size > capacity_) return false;
  const std::size_t with_room = std::min(size + size / 2 + kLeastMapped, capacity_);
  std::shared_ptr<char> larger = file_->map(start_, with_room);
  if (!larger) return false;
  mapping_ = std::move(larger);
  mapped_ = {mapping_.get(), with_room};
  return true;
}

SharedMemory SharedMemory::attach(std::string_view offer) {
  Offer offered{};
  const bool has_kind = offer.size() == sizeof offered + 1;
  if (offer.size() != sizeof offered && !has_kind) return {};
  std::memcpy(&offered, offer.data(), sizeof offered);
  const auto kind = has_kind ? static_cast<MemoryFile::Kind>(offer.back()) : MemoryFile::Kind::kMemfd;
  const std::shared_ptr<const MemoryFile> file = MemoryFile::open(kind, offered.first, offered.second);
  if (!file || !file->holds(kProofBytes + std::uint64_t{2} * offered.half)) return {};
  const std::shared_ptr<char> head = file->map(0, offered.proof.size());
  if (!head || !std::equal(offered.proof.begin(), offered.proof.end(), head.get())) return {};
  return {{file, kProofBytes, offered.half}, {file, kProofBytes + offered.half, offered.half}};
}

}  // namespace envbridge::detail
