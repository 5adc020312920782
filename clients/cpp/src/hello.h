#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "envbridge/client.h"

namespace envbridge::detail {

/// The ExchangeRequest that opens each of this client's streams. The spaces must have been checked.
std::string write_hello(const Simulator& simulator, const Options& options, std::optional<std::uint32_t> launch_index,
                        bool has_plan, std::string& fault);

}  // namespace envbridge::detail
