// Reads the JSON that Paddle 3 writes. Its keys are terse: "#" is a kind or an op, "%" a value's
// number, "I" and "O" are an op's operands and results, "A" its attributes, and "TT" a type.
#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "import/paddle/program.h"

namespace graft::paddle {
namespace {

constexpr int64_t newest_version = 4;
constexpr size_t most_bytes = size_t{512} << 20;

using Names = std::vector<std::string>;

/// An op whose name ends in "_" overwrites its first operand, unless it is listed here.
const std::map<std::string_view, std::optional<size_t>> overwritten = {{"assign_out_", 1},
                                                                       {"batch_norm_", {}},
                                                                       {"sync_batch_norm_", {}},
                                                                       {"rnn_", {}},
                                                                       {"share_data_", {}}};

JsonValue item(const JsonValue& list, size_t position) {
  const std::vector<JsonValue> items = list.items();
  if (position >= items.size()) throw list.mistaken_for(sformat("over {} entries", position));
  return items[position];
}

/// Paddle's own dialects are numbered. That of custom ops is "custom_op".
std::string without_dialect(const JsonValue& json) {
  const std::string name = json.at("#").string();
  return name.substr(name.find('.') + 1);
}

/// Of a tensor's type: the number of its elements' type, and its shape.
std::pair<int64_t, Ints> tensor_type(const JsonValue& value) {
  const JsonValue type = value.at("TT");
  if (without_dialect(type) != "t_dtensor") throw type.mistaken_for("the type of a dense tensor");
  Ints shape;
  for (const JsonValue& size : item(type.at("D"), 1).items()) shape.push_back(size.integer());
  return {type_number(without_dialect(item(type.at("D"), 0))), shape};
}

void add_number(const JsonValue& json, Ints& integers, std::vector<double>& reals) {
  if (json.is(JsonValue::Kind::boolean)) return integers.push_back(json.boolean());
  if (json.is(JsonValue::Kind::number)) return integers.push_back(json.integer());
  const std::string kind = without_dialect(json);
  if (const std::optional<JsonValue> odd = json.find("VD"))
    return reals.push_back(odd->text() == "INF"    ? HUGE_VAL
                           : odd->text() == "-INF" ? -HUGE_VAL
                                                   : NAN);
  if (kind == "a_scalar") return reals.push_back(item(json.at("D"), 1).number());
  if (kind.starts_with("a_f")) return reals.push_back(json.at("D").number());
  add_number(json.at("D"), integers, reals);
}

Attribute attribute_of(const JsonValue& entry) {
  const std::string name = entry.at("N").string();
  const JsonValue json = entry.at("AT");
  const std::string kind = without_dialect(json);
  if (kind == "a_str" || kind == "a_layout") return text(name, json.at("D").string());
  if (kind == "a_dtype") return numbers(name, {type_number(json.at("D").string())}, {}, false);
  const bool is_list = kind == "a_array" || kind == "a_intarray";
  Ints integers;
  std::vector<double> reals;
  for (const JsonValue& each : is_list ? json.at("D").items() : std::vector{json}) {
    const bool is_nested = each.is(JsonValue::Kind::object);
    const std::string inner = is_nested ? without_dialect(each) : "a_i64";
    // No translator reads the others, so a node that needs one is refused.
    if (!inner.starts_with("a_f") && inner != "a_i32" && inner != "a_i64" && inner != "a_index" &&
        inner != "a_bool" && inner != "a_scalar")
      return text(name, inner);
    add_number(each, integers, reals);
  }
  if (!integers.empty() && !reals.empty()) throw json.mistaken_for("numbers of one type");
  return numbers(name, std::move(integers), std::move(reals), is_list);
}

std::string text_in(const std::vector<Attribute>& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? "" : found->text;
}

class Reader {
 public:
  Program read(const JsonValue& json) && {
    GraphProto main = block_in(item(json.at("regions"), 0), 0);
    program_.graph.nodes = std::move(main.nodes);
    for (auto& [column, output] : fetched_) program_.graph.outputs.push_back(std::move(output));
    return std::move(program_);
  }

 private:
  std::string name_of(const JsonValue& value, std::string_view key = "%") const {
    const int64_t number = value.at(key).integer();
    const auto found = names_.find(number);
    return found != names_.end() ? found->second : number == 0 ? "" : sformat("%{}", number);
  }

  Names names_of(const JsonValue& values) const {
    Names names;
    for (const JsonValue& value : values.items()) names.push_back(name_of(value));
    return names;
  }

  GraphProto block_in(const JsonValue& region, int depth) {
    if (depth > onnx::deepest_nesting) throw too_deep();
    const JsonValue json = item(region.at("blocks"), 0);
    GraphProto block;
    for (const JsonValue& argument : json.at("args").items())
      block.inputs.push_back(named(name_of(argument, "#")));
    for (const JsonValue& op : json.at("ops").items())
      op.at("#").text() == "p" ? add_parameter(op) : add_op(op, block, depth);
    return block;
  }

  /// "A" has three flags and the name. "OA" says whether it is saved, is detached and is trained.
  void add_parameter(const JsonValue& op) {
    const std::string name = item(op.at("A"), 3).string();
    const std::optional<JsonValue> flags = op.find("OA");
    names_[op.at("O").at("%").integer()] = flags && item(*flags, 0).integer() == 0 ? "" : name;
    if (name_of(op.at("O")).empty() ||
        std::ranges::count(program_.parameters, name, &onnx::StoredTensor::name) > 0)
      return;
    const auto [type, shape] = tensor_type(op.at("O"));
    program_.parameters.push_back({name, shape, onnx_type(type)});
    if (flags && item(*flags, 1).integer() != 0) program_.buffers.push_back(name);
  }

  void add_op(const JsonValue& json, GraphProto& block, int depth) {
    const std::string op = without_dialect(json);
    std::vector<Attribute> attributes;
    for (const JsonValue& entry : json.at("A").items()) attributes.push_back(attribute_of(entry));
    // As in a .pdmodel file, a node is called by its first result.
    for (const JsonValue& result : json.at("O").items())
      if (const int64_t number = result.at("%").integer(); number != 0)
        names_[number] = sformat("{}{}_{}", text_in(attributes, "struct_name"), op, number);
    Names inputs = names_of(json.at("I")), outputs = names_of(json.at("O"));
    const std::string name = outputs.empty() ? op : outputs[0];
    const auto inner = [&](size_t i) { return block_in(item(json.at("regions"), i), depth + 1); };

    if (op == "data" || op == "feed") {
      const JsonValue result = item(json.at("O"), 0);
      const auto [type, shape] = tensor_type(result);
      names_[result.at("%").integer()] = text_in(attributes, "name");
      program_.graph.inputs.push_back(declaration(name_of(result), type, shape));
    } else if (op == "fetch") {
      const auto column = std::ranges::find(attributes, "col", &Attribute::name);
      if (column == attributes.end() || column->integers.empty())
        throw json.mistaken_for("a fetch with a column");
      const auto [type, shape] = tensor_type(item(json.at("O"), 0));
      const std::string output = text_in(attributes, "name");
      fetched_.emplace(column->integers[0], declaration(output, type, shape));
      block.nodes.push_back(node(op, output, "Identity", inputs, {output}));
    } else if (op == "yield") {
      for (const std::string& input : inputs) block.outputs.push_back(named(input));
    } else if (op == "if" || op == "while") {
      const std::string condition = name_of(item(json.at("I"), 0));
      block.nodes.push_back(op == "if" ? branch(op, name, condition, outputs, inner(0), inner(1))
                                       : loop(name, condition, {inputs.begin() + 1, inputs.end()},
                                              outputs, inner(0)));
    } else {
      std::string meaning = json.at("#").text().starts_with("0.") ? "builtin." + op : op;
      if (op.ends_with('_')) {
        meaning.pop_back();
        const auto listed = overwritten.find(op);
        const std::optional<size_t> operand = listed == overwritten.end() ? 0 : listed->second;
        if (operand) {
          const std::string variable = name_of(item(json.at("I"), *operand));
          names_[item(json.at("O"), 0).at("%").integer()] = variable;
          outputs[0] = variable;
        }
      }
      block.nodes.push_back(node(op, name, meaning, inputs, outputs, std::move(attributes)));
    }
  }

  Program program_;
  std::map<int64_t, std::string> names_;  ///< Of the results, by their numbers.
  std::multimap<int64_t, onnx::ValueInfo> fetched_;
};

}  // namespace

bool looks_like_json_program(std::string_view bytes) {
  // An editor may have saved it as UTF-16, after a comment, or with its keys in another order.
  std::string start(bytes.substr(0, 200));
  std::erase_if(start, [](char c) { return c <= ' ' || c > '~'; });
  return start.find(R"({"base_code":)") != std::string::npos ||
         start.find(R"({"program":{"regions":)") != std::string::npos;
}

Program read_json(std::string_view bytes) {
  if (bytes.size() > most_bytes) throw bad_input("it has over {} MiB", most_bytes >> 20);
  const JsonValue json = JsonValue::parse(decode_text(bytes));
  const JsonValue header = json.at("base_code");
  if (header.at("magic").text() != "pir") throw header.at("magic").mistaken_for("\"pir\"");
  if (const int64_t version = header.at("version").integer(); version > newest_version)
    throw bad_input("its program has version {}, and graft reads up to {}", version, newest_version)
        .remedy("upgrade graft, or save the model with Paddle 3.3 or older");
  return Reader().read(json.at("program"));
}

}  // namespace graft::paddle
