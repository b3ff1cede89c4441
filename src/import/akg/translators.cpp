#include "import/akg/translators.h"

#include "base/error.h"

namespace graft::akg {

void Signature::check(size_t operands) const {
  if (operands >= least && operands <= most) return;
  const std::string range = most == least ? "" : most == any ? " or more" : sformat(" or {}", most);
  throw bad_input("it takes {}{} input{}, not {}", least, range, most == 1 ? "" : "s", operands)
      .remedy(parameters.empty() ? "check its input_desc"
                                 : sformat("check its input_desc; constants may be added for {}",
                                           join(parameters)));
}

std::vector<Translators> all_translators() {
  return {assignment_ops(), elementwise_ops(), product_ops(), reduction_ops(), shape_ops()};
}

const Translator& translator_of(std::string_view op) {
  const std::vector<Translators> families = all_translators();
  for (const Translators family : families)
    for (const Translator& translator : family)
      if (translator.op == op) return translator;
  if (op == "Custom")
    throw bad_input("it embeds source text, which graft never runs")
        .remedy("write what it computes with the other ops");
  std::vector<std::string> names;
  for (const Translators family : families)
    for (const Translator& translator : family) names.emplace_back(translator.op);
  throw bad_input("there is no such op").remedy(suggest(op.substr(0, 60), names));
}

}  // namespace graft::akg
