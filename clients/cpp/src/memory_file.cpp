#include "memory_file.h"

#ifdef _WIN32

#include "windows_api.h"

namespace envbridge::detail {
namespace {

constexpr DWORD kReadAndWrite = FILE_MAP_READ | FILE_MAP_WRITE;

/// Its pages may be only reserved.
std::shared_ptr<char> map_view(std::intptr_t section, std::uint64_t start, std::size_t size) {
  constexpr std::uint64_t kGranularity = 65536;
  const auto lead = static_cast<std::size_t>(start % kGranularity);
  const std::uint64_t first = start - lead;
  void* view = MapViewOfFile(reinterpret_cast<HANDLE>(section), kReadAndWrite, static_cast<DWORD>(first >> 32),
                             static_cast<DWORD>(first), lead + size);
  if (view == nullptr) return nullptr;
  return {static_cast<char*>(view) + lead, [view](char* /*start*/) { UnmapViewOfFile(view); }};
}

}  // namespace

std::shared_ptr<const MemoryFile> MemoryFile::open(Kind kind, std::uint32_t first, std::uint32_t second) {
  const HANDLE server = kind == Kind::kSection ? OpenProcess(PROCESS_DUP_HANDLE, FALSE, first) : nullptr;
  if (server == nullptr) return nullptr;
  const auto offered = reinterpret_cast<HANDLE>(std::uintptr_t{second});
  HANDLE section = nullptr;
  const BOOL was_taken = DuplicateHandle(server, offered, GetCurrentProcess(), &section, kReadAndWrite, FALSE, 0);
  CloseHandle(server);
  return was_taken != 0 ? std::make_shared<MemoryFile>(reinterpret_cast<std::intptr_t>(section)) : nullptr;
}

MemoryFile::~MemoryFile() { CloseHandle(reinterpret_cast<HANDLE>(handle_)); }

bool MemoryFile::holds(std::uint64_t size) const { return map_view(handle_, size - 1, 1) != nullptr; }

std::shared_ptr<char> MemoryFile::map(std::uint64_t start, std::size_t size) const {
  const std::shared_ptr<char> view = map_view(handle_, start, size);
  const bool is_committed = view && VirtualAlloc(view.get(), size, MEM_COMMIT, PAGE_READWRITE) != nullptr;
  return is_committed ? view : nullptr;
}

}  // namespace envbridge::detail

#else

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <string>
#include <string_view>

namespace envbridge::detail {
namespace {

int open_memfd(std::uint32_t process, std::uint32_t descriptor) {
  constexpr std::string_view kName = "/memfd:envbridge ";
  const std::string path = "/proc/" + std::to_string(process) + "/fd/" + std::to_string(descriptor);
  std::array<char, kName.size()> target{};
  const bool is_servers = readlink(path.c_str(), target.data(), target.size()) > 0 &&
                          std::string_view(target.data(), target.size()) == kName;
  return is_servers ? open(path.c_str(), O_RDWR | O_CLOEXEC) : -1;
}

int open_named([[maybe_unused]] std::uint32_t first, [[maybe_unused]] std::uint32_t second) {
#ifdef __ANDROID__
  return -1;
#else
  std::array<char, 32> name{};
  static_cast<void>(std::snprintf(name.data(), name.size(), "/envbridge-%08x%08x", first, second));
  const int file = shm_open(name.data(), O_RDWR, 0);
  // The name must not outlive a server that is killed now.
  if (file >= 0) shm_unlink(name.data());
  return file;
#endif
}

}  // namespace

std::shared_ptr<const MemoryFile> MemoryFile::open(Kind kind, std::uint32_t first, std::uint32_t second) {
  int file = -1;
  if (kind == Kind::kMemfd) file = open_memfd(first, second);
  if (kind == Kind::kNamed) file = open_named(first, second);
  return file >= 0 ? std::make_shared<MemoryFile>(file) : nullptr;
}

MemoryFile::~MemoryFile() { close(static_cast<int>(handle_)); }

bool MemoryFile::holds(std::uint64_t size) const {
  struct stat facts {};
  return fstat(static_cast<int>(handle_), &facts) == 0 && static_cast<std::uint64_t>(facts.st_size) >= size;
}

std::shared_ptr<char> MemoryFile::map(std::uint64_t start, std::size_t size) const {
  const auto page = static_cast<std::uint64_t>(sysconf(_SC_PAGESIZE));
  const auto lead = static_cast<std::size_t>(start % page);
  const std::size_t length = lead + size;
  void* pages = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, static_cast<int>(handle_),
                     static_cast<off_t>(start - lead));
  if (pages == MAP_FAILED) return nullptr;
  return {static_cast<char*>(pages) + lead, [pages, length](char* /*start*/) { munmap(pages, length); }};
}

}  // namespace envbridge::detail

#endif
