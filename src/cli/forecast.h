// `graft explain --strategy`: what each rank of a training job would need.
#pragma once

#include "cli/inputs.h"

namespace graft {

class Forecast {
 public:
  std::vector<Flag> flags();
  /// Throws if there are flags that only go with it.
  bool is_wanted() const;
  void show(const ModelFlags& given, const Options& options, bool as_json) const;

 private:
  std::string strategy_, loss_, optimizer_;
};

}  // namespace graft
