#include "json.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "../text.h"

namespace envbridge::detail {
namespace {

constexpr int kMaxJsonDepth = 64;

void append_utf8(std::uint32_t code, std::string& text) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  const unsigned tail_bytes = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const unsigned lead = 0xFF80U >> tail_bytes;
  text.push_back(static_cast<char>(lead | code >> (6 * tail_bytes)));
  for (unsigned left = tail_bytes; left > 0; --left) {
    text.push_back(static_cast<char>(0x80 | (code >> (6 * (left - 1)) & 0x3F)));
  }
}

/// A problem empties the rest of the text, so every loop then ends.
class JsonParser {
 public:
  JsonParser(std::string_view text, std::string& problem) : whole_(text), rest_(text), problem_(problem) {}

  Json document() {
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    take(kByteOrderMark);
    Json root = value(0);
    skip_spaces();
    if (!rest_.empty()) expected("the end of the file");
    return root;
  }

 private:
  Json value(int depth) {
    Json found;
    if (depth > kMaxJsonDepth) {
      expected(join({"at most ", kMaxJsonDepth, " levels of nesting"}));
    } else if (take_token("{")) {
      read_object(found, depth);
    } else if (take("[")) {
      read_list(found, depth);
    } else if (take("\"")) {
      found.kind = Json::Kind::kText;
      found.text = rest_of_text();
    } else if (take("true")) {
      found.kind = Json::Kind::kFlag;
      found.number = 1;
    } else if (take("false")) {
      found.kind = Json::Kind::kFlag;
    } else if (!take("null")) {
      found.kind = Json::Kind::kNumber;
      found.number = number();
    }
    return found;
  }

  void read_object(Json& object, int depth) {
    object.kind = Json::Kind::kObject;
    if (take_token("}")) return;
    do {
      if (!take_token("\"")) expected("a name in quotes");
      object.names.push_back(rest_of_text());
      if (!take_token(":")) expected("':'");
      object.items.push_back(value(depth + 1));
    } while (take_token(","));
    if (!take_token("}")) expected("',' or '}'");
  }

  void read_list(Json& list, int depth) {
    list.kind = Json::Kind::kList;
    if (take_token("]")) return;
    do {
      Json item = value(depth + 1);
      if (item.kind == Json::Kind::kNumber) {
        list.numbers.push_back(item.number);
      } else {
        list.items.push_back(std::move(item));
      }
    } while (take_token(","));
    if (!take_token("]")) expected("',' or ']'");
  }

  /// strtod rounds correctly, but reads the point by the engine's locale. So it is given 1.25 as 125e-2.
  double number() {
    spelling_ = take("-") ? "-" : "";
    spelling_ += digits("a value");
    const std::string_view fraction = take(".") ? digits("a digit") : "";
    const std::int64_t exponent = take("e") || take("E") ? power_of_ten() : 0;
    spelling_ += fraction;
    spelling_ += 'e';
    spelling_ += std::to_string(exponent - static_cast<std::int64_t>(fraction.size()));
    return std::strtod(spelling_.c_str(), nullptr);
  }

  std::int64_t power_of_ten() {
    const bool is_negative = take("-");
    if (!is_negative) take("+");
    const std::string_view written = digits("a digit");
    // It stays at this if it is too large to read.
    std::int64_t size = INT32_MAX;
    std::from_chars(written.data(), written.data() + written.size(), size);
    size = std::min<std::int64_t>(size, INT32_MAX);
    return is_negative ? -size : size;
  }

  std::string_view digits(const char* wanted) {
    std::size_t count = 0;
    while (count < rest_.size() && rest_[count] >= '0' && rest_[count] <= '9') ++count;
    const std::string_view found = rest_.substr(0, count);
    rest_.remove_prefix(count);
    if (count == 0) expected(wanted);
    return found;
  }

  /// After the opening quote.
  std::string rest_of_text() {
    std::string text;
    while (!take("\"")) {
      if (rest_.empty() || static_cast<unsigned char>(rest_.front()) < ' ') {
        expected("a closing quote");
        break;
      }
      if (take("\\")) {
        append_utf8(escaped(), text);
      } else {
        text += rest_.front();
        rest_.remove_prefix(1);
      }
    }
    return text;
  }

  /// After a backslash.
  std::uint32_t escaped() {
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
    for (std::size_t i = 0; i < kLetters.size(); ++i) {
      if (take(kLetters.substr(i, 1))) return static_cast<std::uint32_t>(kMeanings[i]);
    }
    if (!take("u")) expected("an escape such as \\n");
    const std::uint32_t first = utf16_unit();
    const bool is_half_of_pair = first >= 0xD800 && first < 0xDC00 && take("\\u");
    return is_half_of_pair ? 0x10000 + ((first & 0x3FF) << 10 | (utf16_unit() & 0x3FF)) : first;
  }

  std::uint32_t utf16_unit() {
    const std::string_view written = rest_.substr(0, 4);
    std::uint32_t unit = 0;
    const char* end = std::from_chars(written.data(), written.data() + written.size(), unit, 16).ptr;
    const bool is_whole = end - written.data() == 4;
    rest_.remove_prefix(is_whole ? 4 : 0);
    if (!is_whole) expected("four hexadecimal digits");
    return unit;
  }

  bool take(std::string_view word) {
    if (rest_.empty() || rest_.front() != word.front() || rest_.substr(0, word.size()) != word) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  bool take_token(std::string_view token) {
    skip_spaces();
    return take(token);
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  void expected(std::string_view wanted) {
    const std::size_t place = whole_.size() - rest_.size();
    blame(problem_, {"expected ", wanted, " at byte ", place, rest_.empty() ? ", where the file ends" : ""});
    rest_.remove_prefix(rest_.size());
  }

  std::string_view whole_;
  std::string_view rest_;
  std::string& problem_;
  /// A member, so that a number allocates nothing.
  std::string spelling_;
};

}  // namespace

const Json& Json::operator[](std::string_view name) const {
  static const Json null;
  // Of two fields with one name the last counts, as in Python.
  for (std::size_t i = names.size(); i > 0; --i) {
    if (names[i - 1] == name) return items[i - 1];
  }
  return null;
}

Json parse_json(std::string_view text, std::string& problem) { return JsonParser(text, problem).document(); }

}  // namespace envbridge::detail
