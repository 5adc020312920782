#include "system.h"

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <system_error>
#include <thread>

#include "windows_api.h"

namespace envbridge::detail {

#ifdef _WIN32

// Windows' functions that take `char` use a local code page, which cannot spell every name.
namespace {

std::wstring to_wide(std::string_view text) {
  // No text has more units in UTF-16 than in UTF-8.
  std::wstring wide(text.size(), L'\0');
  const int room = static_cast<int>(wide.size());
  wide.resize(static_cast<std::size_t>(MultiByteToWideChar(CP_UTF8, 0, text.data(), room, wide.data(), room)));
  return wide;
}

std::string to_utf8(std::wstring_view wide) {
  std::string text(3 * wide.size(), '\0');
  const int size = WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(wide.size()), text.data(),
                                       static_cast<int>(text.size()), nullptr, nullptr);
  text.resize(static_cast<std::size_t>(size));
  return text;
}

std::FILE* open_to_read(const std::string& path) { return _wfopen(to_wide(path).c_str(), L"rb"); }

}  // namespace

void sleep_precisely(double seconds) {
  const HANDLE timer =
      CreateWaitableTimerExW(nullptr, nullptr, CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, TIMER_ALL_ACCESS);
  if (timer == nullptr) return std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
  // In units of 100 ns. A negative time counts from now.
  LARGE_INTEGER due{};
  due.QuadPart = -static_cast<LONGLONG>(seconds * 1e7);
  if (SetWaitableTimer(timer, &due, 0, nullptr, nullptr, FALSE) != 0) WaitForSingleObject(timer, INFINITE);
  CloseHandle(timer);
}

std::string environment_variable(const char* name) {
  constexpr DWORD kLongest = 32768;
  std::wstring value(kLongest, L'\0');
  const DWORD size = GetEnvironmentVariableW(to_wide(name).c_str(), value.data(), kLongest);
  value.resize(size < kLongest ? size : 0);
  return to_utf8(value);
}

std::string system_error_text(int error) {
  std::array<wchar_t, 512> words{};
  const DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  const DWORD size = FormatMessageW(flags, nullptr, static_cast<DWORD>(error), 0, words.data(),
                                    static_cast<DWORD>(words.size()), nullptr);
  // The words are in the user's language and end with a space. The number can be searched for.
  return to_utf8({words.data(), size}) + "[error " + std::to_string(error) + "]";
}

#else

namespace {

std::FILE* open_to_read(const std::string& path) { return std::fopen(path.c_str(), "rb"); }

}  // namespace

void sleep_precisely(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): there is no other portable way.
  return value == nullptr ? "" : value;
}

std::string system_error_text(int error) { return std::system_category().message(error); }

#endif

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::string read_file(const std::string& path, std::string& problem) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(open_to_read(path), std::fclose);
  std::string contents;
  std::array<char, 4096> block{};
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    contents.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
  }
  if (!file || std::ferror(file.get()) != 0) problem = std::generic_category().message(errno);
  return contents;
}

}  // namespace envbridge::detail
