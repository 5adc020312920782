// The memory that a server offers. All that differs between operating systems' shared memory is in memory_file.cpp.
#pragma once

#include <cstdint>
#include <memory>

namespace envbridge::detail {

class MemoryFile {
 public:
  /// The schema's opening comment describes each.
  enum class Kind : std::uint8_t { kMemfd = 0, kSection = 1, kNamed = 2 };

  /// Null if this system has no such kind, or this process cannot reach the file.
  static std::shared_ptr<const MemoryFile> open(Kind kind, std::uint32_t first, std::uint32_t second);

  /// Takes over a descriptor, or on Windows a handle.
  explicit MemoryFile(std::intptr_t handle) : handle_(handle) {}
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile();

  /// Whether it has at least this many bytes. Touching a mapping past its end would kill the engine.
  bool holds(std::uint64_t size) const;
  /// Null if there is no room. The bytes are unmapped with the last copy of the pointer.
  std::shared_ptr<char> map(std::uint64_t start, std::size_t size) const;

 private:
  std::intptr_t handle_;
};

}  // namespace envbridge::detail
