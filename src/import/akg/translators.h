// The table of AKG's ops. Each file under ops/ has the rows of one family.
#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace graft {
class Value;
}

namespace graft::akg {

class Call;

struct Signature {
  static constexpr size_t any = -1;

  size_t least, most = least;  ///< Operands.
  /// The attributes that version 2 passes as constant inputs, and where those start.
  std::vector<std::string_view> parameters = {};
  size_t position = any;

  void check(size_t operands) const;
};

/// The form in which an op gets tiled operands, and gives a tiled result.
enum class View {
  stored,
  logical,
  elements,  ///< Logical, and lined up with the result.
};

enum Trait : unsigned {
  converts = 1,  ///< Its result has whatever type is declared.
  takes_complex = 2,
  gives_complex = 4,
  moves = 8,  ///< It only moves the elements of its first operand, or of any number of them.
};

struct Translator {
  std::string_view op;
  Signature signature;
  View view;
  Value (*translate)(Call&);
  unsigned traits = 0;

  bool has(Trait trait) const { return (traits & trait) != 0; }
};

using Translators = std::span<const Translator>;

Translators assignment_ops();
Translators elementwise_ops();
Translators product_ops();
Translators reduction_ops();
Translators shape_ops();

std::vector<Translators> all_translators();
/// Refuses an op that is not in the table.
const Translator& translator_of(std::string_view op);

}  // namespace graft::akg
