#include "transform/raise.h"

namespace graft {

const Rules& raising_rules() {
  static const Rules rules = [] {
    Rules all;
    for (const Rules& family : {activation_rules(), norm_rules(), attention_rules()})
      all.insert(all.end(), family.begin(), family.end());
    return all;
  }();
  return rules;
}

}  // namespace graft
