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
  /// Checks what a callback for one agent or arena wrote, so that a long row cannot hide a short one.
  void end_row(const char* owner, int id);
  /// Checks the whole, and writes a Column field for each leaf.
  void finish(int field);

 private:
  struct Filling {
    Extent extent;
    std::size_t count = 0;
    std::vector<std::string> texts;
  };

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
