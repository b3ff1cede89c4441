// Converting a tensor from the form that its writer gives to the one that a reader takes.
#pragma once

#include "compile/select/ways.h"

namespace graft {

/// One side of a conversion.
struct End {
  Form form;
  std::string_view kind;  ///< Of the provider there, if there is one.
  bool fuses = false;     ///< Whether that can take a conversion into its own kernel.
  bool is_away = false;   ///< On the host, although another device was asked for.

  bool operator==(const End&) const = default;
};

End reading(const Node& node, const Way& way, size_t operand);
End writing(const Node& node, const Way& way, size_t result);

/// The types that a tensor goes through, after the one that it is given in. Each differs from the
/// one before in its element type, or in its layout.
Types conversion_steps(const Type& given, const Form& taken);
const Node& add_step(Value value, const Type& type);

/// A step is fused into a neighbour if it can be, and stays off the device if either one does.
const Choice& place_step(const Node& step, const std::vector<Known>& known, const End& from,
                         const End& to, Placer& placer);

double conversion_seconds(Value value, const End& from, const End& to, Placer& placer);

}  // namespace graft
