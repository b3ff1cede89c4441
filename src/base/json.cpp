#include "base/json.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <deque>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/error.h"

namespace graft {
namespace {

constexpr const char* repair = "correct the file there, or have it written again";

/// Python's json module writes these bare, which the parser refuses. In quotes, they still read
/// as numbers.
std::string with_non_finite_quoted(std::string_view text) {
  std::string quoted;
  auto length_of_token = [](std::string_view rest) -> size_t {
    if (rest.starts_with("//")) return rest.find('\n');
    if (rest.starts_with("/*")) return std::min(rest.find("*/", 2), rest.size()) + 2;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"})
      if (rest.starts_with(word)) return word.size();
    size_t end = 1;
    if (rest[0] != '"') return end;
    while (end < rest.size() && rest[end] != '"') end += rest[end] == '\\' ? 2 : 1;
    return end + 1;
  };
  while (!text.empty()) {
    const std::string_view token = text.substr(0, length_of_token(text));
    const bool bare = token.size() > 1 && token[0] != '"' && token[0] != '/';
    quoted += bare ? sformat("\"{}\"", token) : std::string(token);
    text.remove_prefix(token.size());
  }
  return quoted;
}

template <class Number>
std::optional<Number> spelt(std::string_view text) {
  Number number{};
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (fault != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace

/// Entries lie in the order of the file, so a value's descendants are those up to its `end`.
struct JsonValue::Entry {
  struct Span {
    uint32_t start = 0, size = 0;
  };

  Kind kind;
  uint32_t line, parent, end;
  Span key, text;
};

struct JsonValue::Document {
  std::deque<Entry> entries;
  std::string characters;

  std::string_view view(Entry::Span span) const {
    return std::string_view(characters).substr(span.start, span.size);
  }
};

/// Receives the events of nlohmann's parser. The position of its stream tells their lines.
class JsonValue::Parser {
 public:
  explicit Parser(std::string_view text) : stream_(with_non_finite_quoted(text)) {}

  Document run() && {
    nlohmann::json::sax_parse(stream_, this, nlohmann::json::input_format_t::json, /*strict=*/true,
                              /*ignore_comments=*/true);
    return std::move(document_);
  }

  bool null() { return add(Kind::null, "null"); }
  bool boolean(bool value) { return add(Kind::boolean, value ? "true" : "false"); }
  bool number_integer(int64_t value) { return add(Kind::number, std::to_string(value)); }
  bool number_unsigned(uint64_t value) { return add(Kind::number, std::to_string(value)); }
  bool number_float(double value, const std::string&) {
    return add(Kind::number, sformat("{}", value));
  }
  bool string(const std::string& value) { return add(Kind::string, value); }
  bool binary(const nlohmann::json::binary_t&) { return false; }
  bool start_object(size_t) { return open(Kind::object); }
  bool start_array(size_t) { return open(Kind::list); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool key(const std::string& name) {
    key_ = keep(name);
    return true;
  }

  bool parse_error(size_t, const std::string&, const nlohmann::json::exception& error) {
    // Less the code and position that the message starts with.
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    if (reason.starts_with("parse error")) reason.remove_prefix(reason.find(": ") + 2);
    std::string printable(reason.substr(0, 200));
    std::ranges::replace_if(
        printable, [](char c) { return (c & 0x80) != 0; }, '?');
    throw here(bad_input("this is not valid JSON: {}", printable));
  }

 private:
  /// Moves on to the last character that the parser has taken.
  void catch_up() {
    const std::streamoff taken = stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in);
    for (; counted_ + 1 < taken; ++counted_, ++column_)
      if (stream_.view()[counted_] == '\n') ++line_, column_ = 0;
  }

  Error here(const Error& error) {
    catch_up();
    return error.remedy(repair).at(sformat("line {}, column {}", line_, column_));
  }

  Entry::Span keep(std::string_view text) {
    const auto start = static_cast<uint32_t>(document_.characters.size());
    document_.characters += text;
    return {start, static_cast<uint32_t>(text.size())};
  }

  uint32_t count() const { return static_cast<uint32_t>(document_.entries.size()); }

  bool add(Kind kind, std::string_view text) {
    catch_up();
    const uint32_t parent = open_.empty() ? 0 : open_.back();
    document_.entries.push_back(
        {kind, line_, parent, count() + 1, std::exchange(key_, {}), keep(text)});
    return true;
  }

  bool open(Kind kind) {
    if (open_.size() == depth_limit)
      throw here(bad_input("lists and objects are nested more than {} deep", depth_limit));
    add(kind, "");
    open_.push_back(count() - 1);
    return true;
  }

  bool close() {
    document_.entries[open_.back()].end = count();
    open_.pop_back();
    return true;
  }

  std::istringstream stream_;
  std::streamoff counted_ = 0;
  uint32_t line_ = 1, column_ = 1;
  Document document_;
  std::vector<uint32_t> open_;
  Entry::Span key_;
};

JsonValue JsonValue::parse(std::string_view text) {
  if (text.size() > size_t{1} << 28) throw bad_input("it is over 256 MiB, too large for JSON");
  return {std::make_shared<Document>(Parser(text).run()), 0};
}

JsonValue::JsonValue(std::shared_ptr<const Document> document, uint32_t index)
    : document_(std::move(document)), index_(index) {}

const JsonValue::Entry& JsonValue::entry() const { return document_->entries[index_]; }
bool JsonValue::is(Kind kind) const { return entry().kind == kind; }
std::string_view JsonValue::key() const { return document_->view(entry().key); }
std::string_view JsonValue::text() const { return document_->view(entry().text); }

std::string JsonValue::string() const {
  if (!is(Kind::string)) throw mistaken_for("a string");
  return std::string(text());
}

double JsonValue::number() const {
  if (const std::optional<double> number = spelt<double>(text())) return *number;
  throw mistaken_for("a number");
}

int64_t JsonValue::integer() const {
  if (const std::optional<int64_t> exact = spelt<int64_t>(text())) return *exact;
  const std::optional<double> number = spelt<double>(text());
  if (!number || *number != std::trunc(*number) || std::abs(*number) >= 0x1p63)
    throw mistaken_for("a whole number within 64 bits");
  return static_cast<int64_t>(*number);
}

bool JsonValue::boolean() const {
  if (text() == "true" || text() == "True" || text() == "1") return true;
  if (text() == "false" || text() == "False" || text() == "0") return false;
  throw mistaken_for("true or false");
}

std::vector<JsonValue> JsonValue::children() const {
  std::vector<JsonValue> found;
  for (uint32_t i = index_ + 1; i < entry().end; i = document_->entries[i].end)
    found.push_back({document_, i});
  return found;
}

std::vector<JsonValue> JsonValue::items() const {
  if (!is(Kind::list)) throw mistaken_for("a list");
  return children();
}

std::vector<JsonValue> JsonValue::members() const {
  if (!is(Kind::object)) throw mistaken_for("a JSON object");
  return children();
}

std::optional<JsonValue> JsonValue::find(std::string_view key) const {
  std::optional<JsonValue> found;
  for (const JsonValue& member : members()) {
    if (member.key() != key) continue;
    if (found)
      throw bad_input("'{}' is given twice", key).remedy("keep one of them").at(member.place());
    found = member;
  }
  return found && found->is(Kind::null) ? std::nullopt : found;
}

JsonValue JsonValue::at(std::string_view key) const {
  if (std::optional<JsonValue> found = find(key)) return *std::move(found);
  std::vector<std::string> others;
  for (const JsonValue& member : members())
    if (member.key() != key) others.emplace_back(member.key());
  const std::string near = nearest(key, others);
  throw bad_input("'{}' is missing", key)
      .remedy(near.empty() ? "add it" : sformat("add it; or is '{}' meant to be it?", near))
      .at(place());
}

std::string JsonValue::path() const {
  if (index_ == 0) return "";
  const JsonValue parent(document_, entry().parent);
  if (parent.is(Kind::object))
    return sformat("{}{}{:.60}", parent.path(), parent.index_ == 0 ? "" : ".", key());
  const std::vector<JsonValue> siblings = parent.children();
  const auto self = std::ranges::find(siblings, index_, &JsonValue::index_);
  return sformat("{}[{}]", parent.path(), self - siblings.begin());
}

std::string JsonValue::place() const {
  return sformat("line {}{}{}", entry().line, index_ == 0 ? "" : ", ", path());
}

Error JsonValue::mistaken_for(std::string_view wanted) const {
  const std::string found = is(Kind::list)     ? "a list"
                            : is(Kind::object) ? "an object"
                            : is(Kind::string) ? sformat("\"{:.60}\"", text())
                                               : std::string(text());
  return bad_input("expected {}, but found {}", wanted, found).remedy(repair).at(place());
}

}  // namespace graft
