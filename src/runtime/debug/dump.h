// Saving the tensors of kernels, or their statistics.
#pragma once

#include "runtime/debug/launch.h"

namespace graft {

/// Of one run, in a folder of its own. `tensors.csv` has a row for each tensor.
class Dump {
 public:
  Dump(std::string folder, bool saves_tensors);
  Dump(const Dump&) = delete;
  Dump& operator=(const Dump&) = delete;
  /// Writes that table, however the run has ended.
  ~Dump();

  /// Leaves the folder if anything else is in it.
  static void remove(const std::string& folder);

  /// Counts a kernel, which the tensors that follow are of.
  void begin(const Step& step);
  void add(std::string_view side, const Values& values, const Tensors& tensors);

 private:
  const std::string folder_;
  const bool saves_tensors_;
  const Step* step_ = nullptr;
  int64_t kernels_ = 0;
  std::string table_ =
      "kernel,node,op,made_by,side,position,type,min,max,mean,nans,infinities,file\n";
};

}  // namespace graft
