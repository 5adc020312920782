// Clocks, files and the environment. All text is UTF-8, on Windows too.
#pragma once

#include <string>

namespace envbridge::detail {

/// How late a timeout on a socket or a condition may end. Windows looks at them only every 15.6 ms.
#ifdef _WIN32
constexpr double kTimeoutSlack = 0.016;
#else
constexpr double kTimeoutSlack = 0;
#endif

/// Seconds on the steady clock.
double steady_seconds();

/// Sleeps on the system's finest timer.
void sleep_precisely(double seconds);

/// Empty if it is not set.
std::string environment_variable(const char* name);

/// If the file cannot be read, `problem` says why.
std::string read_file(const std::string& path, std::string& problem);

/// The system's words for an `errno`, or on Windows for a code from GetLastError.
std::string system_error_text(int error);

}  // namespace envbridge::detail
