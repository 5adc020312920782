// Messages for people.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>

namespace envbridge::detail {

/// Text or a number.
struct Piece {
  Piece(std::string_view words) : text(words) {}
  Piece(const std::string& words) : text(words) {}
  Piece(const char* words) : text(words) {}
  Piece(double real) : number(real), is_number(true) {}
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  Piece(T whole) : Piece(static_cast<double>(whole)) {}

  std::string_view text;
  double number = 0;
  bool is_number = false;
};

std::string join(std::initializer_list<Piece> pieces);

/// Notes a fault, unless there is one already: the first is the cause of the others.
void blame(std::string& fault, std::initializer_list<Piece> pieces);

/// Text from the other end, with nothing left in it that a terminal would obey.
std::string printable(std::string_view text);

}  // namespace envbridge::detail
