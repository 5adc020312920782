// What callbacks write to and read from. Each is valid only until its callback returns.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <type_traits>

#include "envbridge/span.h"
#include "envbridge/value.h"

namespace envbridge {

namespace detail {
class ActionTable;
class ColumnFiller;
class InfoTable;
}  // namespace detail

/// Takes observations, masks and states, leaf by leaf.
///
/// Each call adds to what the leaf has already, and in a batch one row follows another. Numbers are converted to the
/// leaf's dtype. A value that an integer leaf cannot hold, or too many or too few values, is reported and not sent.
class Writer {
 public:
  explicit Writer(detail::ColumnFiller& filler) : filler_(filler) {}

  /// Adds one number, or a std::vector, std::array or Span of them.
  template <class T>
  void write(std::string_view key, const T& values) {
    if constexpr (std::is_arithmetic_v<T>) {
      append(key, dtype_of<T>(), &values, 1);
    } else {
      append(key, dtype_of<std::decay_t<decltype(*std::data(values))>>(), std::data(values), std::size(values));
    }
  }
  template <class T>
  void write(std::string_view key, std::initializer_list<T> values) {
    append(key, dtype_of<T>(), values.begin(), values.size());
  }
  void write(std::string_view key, std::initializer_list<double> values) {
    append(key, Dtype::kFloat64, values.begin(), values.size());
  }
  void write_text(std::string_view key, std::string_view text);
  /// Ends a row's list of entities, whose key is "" if it is the whole space. Only a batch callback must call this.
  void end_list(std::string_view key = "");

  /// The same, for a space that is one leaf.
  template <class T>
  void write(const T& values) {
    write("", values);
  }
  template <class T>
  void write(std::initializer_list<T> values) {
    write("", values);
  }
  void write(std::initializer_list<double> values) { write("", values); }

  /// The place of the leaf's next values in the outgoing frame, to spare a copy. You must fill all of it.
  template <class T>
  Span<T> reserve(std::string_view key, std::size_t count) {
    return {static_cast<T*>(claim(key, dtype_of<T>(), count)), count};
  }

 private:
  friend class Behavior;
  friend class Simulator;
  void append(std::string_view key, Dtype dtype, const void* values, std::size_t count);
  void* claim(std::string_view key, Dtype dtype, std::size_t count);

  detail::ColumnFiller& filler_;
};

/// One agent's action, or a row for each agent of a batch.
class Actions {
 public:
  Actions(const detail::ActionTable& table, std::size_t first, std::size_t rows)
      : table_(&table), first_(first), rows_(rows) {}

  /// A leaf's values, row after row. T must be the leaf's type: float for a default box, std::int64_t for choices.
  template <class T>
  Span<const T> values(std::string_view key = "") const {
    std::size_t count = 0;
    const auto* first = static_cast<const T*>(find(key, dtype_of<T>(), count));
    return {first, count};
  }
  /// The value of a discrete leaf.
  std::int64_t choice(std::string_view key = "") const;
  std::string_view text(std::string_view key = "") const;
  /// One row of a batch.
  Actions operator[](std::size_t row) const;

 private:
  friend class Behavior;
  const void* find(std::string_view key, Dtype dtype, std::size_t& count) const;
  std::size_t only_row() const;

  const detail::ActionTable* table_;
  std::size_t first_, rows_;
};

/// Anything else to report with a row, or with the rows of a batch.
class Info {
 public:
  Info(detail::InfoTable& table, std::size_t first, std::size_t rows) : table_(&table), first_(first), rows_(rows) {}

  /// Sets a key, in every row if this is a batch. Text or a list makes its tick slower for the server to read.
  /// If the bridge uses the same key, such as "end_reason", both values are kept and one is renamed.
  void set(std::string_view key, const Value& value) const;
  /// One row of a batch.
  Info operator[](std::size_t row) const;

 private:
  detail::InfoTable* table_;
  std::size_t first_, rows_;
};

}  // namespace envbridge
