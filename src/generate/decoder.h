// A language model on a device, with its cache. One Program serves every step.
#pragma once

#include "generate/folder.h"
#include "generate/scheduler.h"
#include "generate/wiring.h"
#include "runtime/runner.h"

namespace graft::generate {

class Decoder {
 public:
  Decoder(const std::string& folder, const GeneratorSettings& settings, const Options& options);

  const Folder& folder() const { return *folder_; }
  const Runner& runner() const { return *runner_; }
  int64_t blocks() const { return blocks_; }

  /// Caches the tokens, and gives a row of logits for each that is wanted. One thread at a time.
  Tensor step(const Batch& batch, const Poll& poll);

 private:
  StepInputs<Tensor> blank_inputs(int64_t tokens, int64_t table_width, int64_t wanted) const;
  StepInputs<Tensor> inputs_for(const Batch& batch) const;

  std::shared_ptr<const Folder> folder_;
  std::unique_ptr<Runner> runner_;
  int64_t block_size_, blocks_ = 0;
  std::vector<Tensor> caches_;
};

}  // namespace graft::generate
