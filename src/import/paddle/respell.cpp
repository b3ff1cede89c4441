// Rewrites an op of a .pdmodel file in the terms of Paddle 3, by its row of the table.
#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "import/paddle/pdmodel.h"
#include "import/paddle/translators.h"

namespace graft::paddle {
namespace {

using Names = std::vector<std::string>;

bool take_suffix(std::string& word, std::string_view suffix) {
  if (!word.ends_with(suffix)) return false;
  word.resize(word.size() - suffix.size());
  return true;
}

class Respelling {
 public:
  Respelling(OpDesc op, GraphProto& block) : op_(std::move(op)), block_(block) {
    for (const char* slot : {"Out", "Y", "Output"})
      if (name_.empty() && op_.outputs.contains(slot)) name_ = op_.outputs[slot][0];
    if (name_.empty() && !op_.outputs.empty()) name_ = op_.outputs.begin()->second[0];
  }

  void follow(const Row& row) {
    bool is_output = false;
    for (const std::string& word : split_list(std::string(row.old_signature()), ' ')) {
      if (word == "->") {
        is_output = true;
      } else if (const size_t sign = word.find('='); sign != std::string::npos) {
        for (Attribute& attribute : op_.attributes)
          if (attribute.name == word.substr(sign + 1)) attribute.name = word.substr(0, sign);
      } else {
        is_output ? add_output(word) : add_input(word);
      }
    }
    if (!is_output) add_output("Out");
    // Their last operands are ends and steps, which Paddle 3 reads otherwise.
    if (op_.type == "strided_slice" || op_.type == "set_value")
      inputs_.end()[-2] = add_node("graft.old_ends", Names(inputs_.end() - 2, inputs_.end()));
    // As an attribute that nothing reads, it gets the op refused if its results are needed.
    for (const auto& [slot, variables] : op_.inputs) op_.attributes.push_back(text(slot, "input"));
    finish(row.translator.op).translator = &row.translator;
    std::ranges::move(unpackings_, std::back_inserter(block_.nodes));
  }

  /// For a custom op, or one that is unknown. The file has only the names of its slots to order by.
  void keep() {
    for (const auto& [slot, names] : op_.inputs) std::ranges::copy(names, back_inserter(inputs_));
    for (const auto& [slot, names] : op_.outputs) std::ranges::copy(names, back_inserter(outputs_));
    finish("");
  }

 private:
  NodeProto& finish(std::string_view meaning) {
    return block_.nodes.emplace_back(
        node(op_.type, name_, meaning, inputs_, outputs_, std::move(op_.attributes)));
  }

  std::string fresh() { return sformat("{}({})", name_, count_++); }

  std::string add_node(std::string_view meaning, Names inputs, std::vector<Attribute> with = {}) {
    const std::string result = fresh();
    block_.nodes.push_back(
        node(op_.type, name_, meaning, std::move(inputs), {result}, std::move(with)));
    return result;
  }

  /// Uses up all of the alternatives, and takes the first that the op has.
  void add_input(const std::string& alternatives) {
    Names taken;
    for (std::string word : split_list(alternatives, '|')) {
      bool is_list = take_suffix(word, "[]");
      const bool is_spread = take_suffix(word, "...");
      if (auto slot = op_.inputs.extract(word); slot && taken.empty()) {
        taken = std::move(slot.mapped());
        is_list |= taken.size() != 1 && !is_spread;
        if (is_list) taken = {add_node("builtin.combine", taken)};
      }
      if (word == "Out" && taken.empty()) taken = op_.outputs[word];
      const auto found = std::ranges::find(op_.attributes, word, &Attribute::name);
      if (found == op_.attributes.end()) continue;
      if (taken.empty() && (found->is_any_number || !found->text.empty()))
        taken = {add_constant(std::move(*found))};
      op_.attributes.erase(found);
    }
    if (taken.empty()) taken = {""};
    std::ranges::move(taken, std::back_inserter(inputs_));
  }

  /// A number may be given as text, which keeps more of its digits.
  std::string add_constant(Attribute value) {
    if (const char* digits = value.text.c_str(); !value.is_any_number) {
      char* end = nullptr;
      const int64_t whole = std::strtoll(digits, &end, 10);
      value = *end == '\0' ? numbers("", {whole}, {}, false)
                           : numbers("", {}, {std::strtod(digits, nullptr)}, false);
    }
    std::vector<Attribute> attributes;
    attributes.emplace_back(std::move(value)).name = "value";
    return add_node("graft.constant", {}, std::move(attributes));
  }

  void add_output(std::string word) {
    const bool is_list = take_suffix(word, "[]");
    const Names& variables = op_.outputs[word];
    outputs_.push_back(variables.empty() ? "" : is_list ? fresh() : variables[0]);
    if (is_list && !variables.empty())
      unpackings_.push_back(node(op_.type, name_, "builtin.split", {outputs_.back()}, variables));
  }

  OpDesc op_;
  GraphProto& block_;
  std::string name_;
  int count_ = 0;
  Names inputs_, outputs_;
  std::vector<NodeProto> unpackings_;
};

}  // namespace

void add_respelled(OpDesc op, GraphProto& block) {
  const Row* row = find_old_row(op.type);
  Respelling respelling(std::move(op), block);
  row != nullptr ? respelling.follow(*row) : respelling.keep();
}

}  // namespace graft::paddle
