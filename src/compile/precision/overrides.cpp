#include "compile/precision/overrides.h"

#include <algorithm>
#include <map>
#include <sstream>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace graft {
namespace {

template <class T>
using Words = std::map<std::string, T>;

// clang-format off
const Words<List> list_words = {{"allow", List::allow}, {"follow", List::follow}, {"deny", List::deny}};
const Words<List> mixlist_words = {{"white-list", List::allow}, {"black-list", List::deny},
                                   {"gray-list", List::follow}, {"grey-list", List::follow}};
const Words<bool> adding_words = {{"to-add", true}, {"to-remove", false}};
const Words<DType> float_words = {
    {"float16", DType::f16},   {"fp16", DType::f16}, {"f16", DType::f16}, {"half", DType::f16},
    {"bfloat16", DType::bf16}, {"bf16", DType::bf16},
    {"float32", DType::f32},   {"fp32", DType::f32}, {"f32", DType::f32}, {"float", DType::f32}};
const std::vector<std::string> whole_words = {"bool", "int16", "int32", "int64", "uint16", "uint32", "uint64"};
// clang-format on

template <class T>
T meaning_of(std::string_view written, const Words<T>& words, std::string_view role) {
  std::string word = lower_case(trimmed(written));
  std::ranges::replace(word, '_', '-');
  if (words.contains(word)) return words.at(word);
  std::vector<std::string> known;
  for (const auto& [each, meaning] : words) known.push_back(each);
  throw bad_input("'{}' is not {}", trimmed(written), role).remedy(suggest(word, known));
}

template <class Read>
auto at(const std::string& place, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    throw error.at(place);
  }
}

/// Saying the same twice is harmless.
void add(Overrides& all, Override fresh) {
  for (const Override& old : all)
    if (old.node == fresh.node && old.type == fresh.type && !old.removed_from &&
        !fresh.removed_from &&
        std::tie(old.list, old.operands, old.result) !=
            std::tie(fresh.list, fresh.operands, fresh.result))
      throw bad_input("this contradicts {}", old.place).remedy("keep one of the two");
  all.push_back(std::move(fresh));
}

OpName op_type(std::string_view written) {
  OpName name(trimmed(written));
  if (name.is_known()) return name;
  const std::string near = name.nearest_known();
  throw bad_input("there is no op type '{}'", trimmed(written))
      .remedy(near.empty() ? "leave it out, or use the name that the model has for it"
                           : sformat("did you mean '{}'?", near));
}

/// Indices and flags keep their types, so only the floats count. Bytes are neither: they ask for
/// an op to be quantised.
std::vector<DType> floats_in(const std::string& list) {
  std::vector<DType> floats;
  std::istringstream words(list);
  for (std::string word; std::getline(words, word, ',');) {
    word = lower_case(trimmed(word));
    if (word.starts_with("dt_")) word.erase(0, 3);
    if (word == "int8" || word == "uint8")
      throw bad_input("{} is no floating type, and only those can be given", word)
          .remedy("quantise the model itself, and leave this line out");
    if (!word.empty() && std::ranges::count(whole_words, word) == 0)
      floats.push_back(meaning_of(word, float_words, "a type that an op can be given"));
  }
  return floats;
}

std::string without_colons(const std::string& text) {
  const size_t first = text.find_first_not_of(": \t");
  return first == std::string::npos ? ""
                                    : text.substr(first, text.find_last_not_of(": \t") + 1 - first);
}

/// A node's name may hold colons, slashes or `#`, so the line is cut at its keywords.
Override dtype_rule(std::string line) {
  constexpr std::string_view by_type = "optype", inputs = "inputdtype", outputs = "outputdtype";
  constexpr const char* example = "OpType::Conv:InputDtype:float16,float16,OutputDtype:float32";
  const std::string lower = lower_case(line);
  const size_t in = lower.find(inputs), out = lower.find(outputs), first = std::min(in, out);
  if (first == std::string::npos)
    throw bad_input("this line has neither InputDtype nor OutputDtype").remedy(example);
  line.resize(std::min({line.find('#', first), line.find("//", first), line.size()}));
  auto after = [&](size_t keyword, size_t length, size_t other) {
    if (keyword >= line.size()) return std::vector<DType>();
    const size_t start = keyword + length;
    return floats_in(
        without_colons(line.substr(start, other > start ? other - start : line.size())));
  };

  Override rule{.node = without_colons(line.substr(0, first)),
                .operands = after(in, inputs.size(), out)};
  if (lower.starts_with(by_type) && trimmed(lower.substr(by_type.size())).starts_with(':'))
    rule.type = op_type(without_colons(std::exchange(rule.node, "").substr(by_type.size())));
  if (!rule.type && rule.node.empty()) throw bad_input("this line names no node").remedy(example);
  const std::vector<DType> results = after(out, outputs.size(), in);
  if (rule.operands.empty() && results.empty())
    throw bad_input("this line has no floating type, and only those can be changed")
        .remedy(example);
  if (rule.operands.empty()) rule.operands = {DType::f32};
  rule.result = results.empty() ? rule.operands.front() : results.front();
  return rule;
}

}  // namespace

Overrides read_precision_ops(const std::vector<std::string>& items) {
  Overrides all;
  for (const std::string& item : items) {
    const std::string place = sformat("'{}' in precision_ops", item);
    at(place, [&] {
      const size_t equals = item.rfind('=');
      const std::string name = trimmed(item.substr(0, equals)),
                        word = trimmed(item.substr(equals + 1));
      if (equals == std::string::npos || name.empty())
        throw bad_input("it is not a name, `=` and a list or a type")
            .remedy("Add=deny, or Conv=fp16");
      Override rule{.node = name, .type = OpName(name), .place = place};
      if (float_words.contains(lower_case(word))) {
        rule.operands = {rule.result = float_words.at(lower_case(word))};
      } else {
        rule.list = meaning_of(word, list_words, "a list, or fp16, bf16 or fp32");
      }
      add(all, std::move(rule));
    });
  }
  return all;
}

Overrides read_mixlist(const std::string& path) {
  const std::string text = read_text(path, "mixlist");
  Overrides all;
  auto read_change = [&](List list, const JsonValue& change) {
    const bool adds = at(change.place(), [&] {
      return meaning_of(change.key(), adding_words, "a change to a list");
    });
    if (change.is(JsonValue::Kind::null)) return;
    for (const JsonValue& item : change.items())
      at(item.place(), [&, name = item.string()] {
        add(all, {.type = op_type(name),
                  .list = adds ? list : List::follow,
                  .removed_from = adds ? std::nullopt : std::optional(list),
                  .place = sformat("{}, {}", path, item.place())});
      });
  };
  at(path, [&] {
    for (const JsonValue& member : JsonValue::parse(text).members()) {
      const List list =
          at(member.place(), [&] { return meaning_of(member.key(), mixlist_words, "a list"); });
      if (member.is(JsonValue::Kind::null)) continue;
      for (const JsonValue& change : member.members()) read_change(list, change);
    }
  });
  // An op that leaves one list for another belongs to that.
  std::stable_partition(all.begin(), all.end(),
                        [](const Override& rule) { return !rule.removed_from; });
  return all;
}

Overrides read_dtypes_file(const std::string& path) {
  std::istringstream lines(read_text(path, "file of types"));
  Overrides all;
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    const std::string place = sformat("{}, line {}", path, ++number);
    line = trimmed(line);
    if (line.empty() || line.starts_with('#') || line.starts_with("//")) continue;
    at(place, [&] {
      Override rule = dtype_rule(line);
      rule.place = place;
      add(all, std::move(rule));
    });
  }
  return all;
}

}  // namespace graft
