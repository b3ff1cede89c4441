// Scores one row of numbers with a model of one f32 input: `classify model.onnx 0.5 -1 2 0`.
#include <graft/graft.h>

#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: classify MODEL NUMBER...\n";
    return 2;
  }
  std::vector<float> row;
  for (const char* word : std::span(argv + 2, argv + argc)) row.push_back(std::stof(word));

  const graft::Session session(argv[1], {{"threads", "2"}});
  const graft::Tensor x(graft::DType::f32, {1, std::ssize(row)}, row.data());
  const graft::Tensor scores = session.run({{session.inputs().at(0).name, x}}).at(0);

  if (scores.dtype() != graft::DType::f32) throw std::runtime_error("the output is not f32");
  for (const float score : std::span(static_cast<const float*>(scores.data()), scores.count()))
    std::cout << score << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
