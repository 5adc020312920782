// What is behind Info: a column of values for each key.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "envbridge/value.h"
#include "tick.h"

namespace envbridge::detail {

class InfoTable {
 public:
  InfoTable(std::size_t rows, std::string& fault) : rows_(rows), fault_(fault) {}

  Info all() { return {*this, 0, rows_}; }
  /// The name for a key of the bridge's own. It yields to one that the simulator has set, so that no value is lost.
  std::string free_key(std::string key) const;
  /// Writes an InfoColumn field for each key.
  void finish(Tick& tick, int field) const;

 private:
  friend class envbridge::Info;
  struct Column {
    std::string key;
    /// Null where the row lacks the key.
    std::vector<Value> cells;
  };

  Column& column(std::string_view key);

  std::size_t rows_;
  std::string& fault_;
  std::vector<Column> columns_;
};

}  // namespace envbridge::detail
