// What is behind Actions: an aligned column for each leaf.
#pragma once

#include <string>
#include <vector>

#include "column_filler.h"
#include "layout.h"
#include "response.h"

namespace envbridge::detail {

class ActionTable {
 public:
  ActionTable(const Layout& layout, std::string& fault);

  /// Whether the batch has the layout's columns. If not, `problem` says why.
  bool accepts(const ActionBatch& batch, std::string& problem) const;
  /// Copies a batch that it accepts.
  void load(const ActionBatch& batch);
  /// Copies one row of what was written with no fault. If it is not an action of the space, the fault says why.
  void load_row(const ColumnFiller& source, std::size_t from, std::size_t to);
  void resize(std::size_t rows);
  void copy_row(const ActionTable& source, std::size_t from, std::size_t to);
  /// Zeros, and the first of any choices.
  void clear_row(std::size_t row);
  void write_row(std::size_t row, ColumnFiller& filler) const;
  char* row_of(const Leaf& leaf, std::size_t row);

 private:
  friend class envbridge::Actions;
  struct Column {
    std::vector<char> bytes;
    std::vector<std::string> texts;
  };

  const Layout& layout_;
  std::string& fault_;
  std::vector<Column> columns_;
  /// Zeros to hand out after a fault, so that the callback can finish.
  mutable std::vector<std::vector<std::uint64_t>> spare_;
};

}  // namespace envbridge::detail
