// What the server sends.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "envbridge/behavior.h"
#include "value_codec.h"

namespace envbridge::detail {

/// Some agents of one behavior, or some arenas, with a seed or none for each.
struct Chosen {
  std::size_t behavior = 0;
  std::vector<int> ids;
  std::vector<Seed> seeds;

  void add(int id, Seed seed = std::nullopt);
};

struct Targets {
  std::vector<Chosen> agents;
  Chosen arenas;

  bool empty() const { return agents.empty() && arenas.ids.empty(); }
};

struct ActionBatch {
  struct Column {
    std::string_view pointer;
    TensorView tensor;
  };

  std::size_t behavior = 0;
  std::uint32_t count = 0;
  std::optional<TensorView> ids;
  std::vector<Column> columns;
};

struct Welcome {
  std::uint32_t protocol_version = 0, max_frame_bytes = 0, max_agents = 0, max_nesting = 0;
  std::vector<std::uint64_t> capabilities;

  bool accepts(int capability) const;
};

/// Its views point into the frame.
struct Response {
  enum class Kind : std::uint8_t {
    kUnknown,
    /// Only the attachment is set, which `text` then holds.
    kPlannedStep,
    kWelcome,
    kRefusal,
    kReset,
    kStep,
    kSetParameters,
    kRender,
    kRelease,
    kQuit
  };

  Kind kind = Kind::kUnknown;
  Welcome welcome;
  /// A refusal's reason, or a render mode.
  std::string_view text;
  std::uint64_t number = 0;
  bool everything = false, restart = false, demonstration = false;
  Seed seed;
  /// `reset` holds the targets of a Reset too.
  Targets reset, truncate;
  /// A reset's options, or the parameters to set.
  std::vector<Value::Field> values;
  std::vector<ActionBatch> actions;
};

Response read_response(std::string_view message, std::string_view attachment, std::string& fault);

}  // namespace envbridge::detail
