// What is behind a Writer: a column for each leaf, filled in place and counted.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "layout.h"
#include "tick.h"

namespace envbridge::detail {

class ColumnFiller {
 public:
  ColumnFiller(const Layout& layout, std::size_t rows, Tick& tick, std::string& fault);

  void append(std::string_view key, Dtype dtype, const void* values, std::size_t count);
  void append_text(std::string_view key, std::string_view text);
  void* claim(std::string_view key, Dtype dtype, std::size_t count);
  void end_list(std::string_view key);
  /// Checks what a callback for one agent or arena wrote, so that a long row cannot hide a short one.
  void end_row(const char* owner, std::int64_t id);
  /// Checks the whole.
  void require_full();
  /// Checks the whole, and writes a Column field for each leaf.
  void finish(int field);
  /// Forgets what was written, so that the same memory takes other rows.
  void rewind();
  /// The bytes of one row of a leaf that the layout has, unless they were compressed.
  const char* row_of(std::string_view pointer, std::size_t row) const;
  const std::vector<std::string>& texts(std::size_t leaf) const { return columns_[leaf].texts; }

 private:
  struct Filling {
    Extent extent;
    std::size_t count = 0;
    std::vector<std::string> texts;
  };

  std::size_t find(std::string_view key);
  void end_list(const EntityLeaves& list);
  char* advance(std::size_t leaf, std::size_t count);
  bool has_type(const Leaf& leaf, Dtype given, bool may_convert);
  void compress_images();

  const Layout& layout_;
  std::size_t rows_, rows_ended_ = 0;
  Tick& tick_;
  std::string& fault_;
  std::vector<Filling> columns_;
  /// Handed out after a fault, so that the callback can finish.
  std::vector<std::vector<char>> spare_;
};

}  // namespace envbridge::detail
