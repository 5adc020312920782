#include "text.h"

#include <array>
#include <cstdio>

namespace envbridge::detail {

std::string join(std::initializer_list<Piece> pieces) {
  std::string joined;
  for (const Piece& piece : pieces) {
    std::array<char, 32> digits{};
    if (piece.is_number) static_cast<void>(std::snprintf(digits.data(), digits.size(), "%.12g", piece.number));
    joined += piece.is_number ? std::string_view(digits.data()) : piece.text;
  }
  return joined;
}

void blame(std::string& fault, std::initializer_list<Piece> pieces) {
  if (fault.empty()) fault = join(pieces);
}

std::string printable(std::string_view text) {
  std::string shown(text.substr(0, 4000));
  for (std::size_t place = 0; place < shown.size(); ++place) {
    const auto code = static_cast<unsigned char>(shown[place]);
    if (code < 0x20 || code == 0x7F) shown[place] = '?';
    // U+0080 to U+009F are controls too.
    if (place > 0 && shown[place - 1] == '\xC2' && code < 0xA0) shown[place - 1] = shown[place] = '?';
  }
  return shown;
}

}  // namespace envbridge::detail
