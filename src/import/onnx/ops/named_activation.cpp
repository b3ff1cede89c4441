#include "import/onnx/ops/named_activation.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "import/onnx/ops/common.h"

namespace graft::onnx {

Numbers::Numbers(Call& c, std::string_view attribute) {
  if (c.has(attribute)) numbers_ = elements<double>(c.tensor(attribute));
}

std::function<Value(Value)> named_activation(std::string name, Numbers& alphas, Numbers& betas) {
  std::ranges::transform(name, name.begin(), [](unsigned char x) { return std::tolower(x); });
  if (name == "sigmoid") return sigmoid;
  if (name == "relu") return relu;
  if (name == "softplus") return softplus;
  if (name == "tanh") return [](Value x) { return tanh(x); };
  if (name == "softsign") return [](Value x) { return x / (1 + abs(x)); };
  if (name == "leakyrelu") return [a = alphas.next(0.01)](Value x) { return leaky(x, a); };
  if (name == "elu") return [a = alphas.next(1)](Value x) { return exponential_linear(x, a); };
  if (name == "thresholdedrelu")
    return [a = alphas.next(1)](Value x) { return select(less(a, x), x, 0); };
  if (name == "affine")
    return [a = alphas.next(1), b = betas.next(0)](Value x) { return x * a + b; };
  if (name == "scaledtanh")
    return [a = alphas.next(1), b = betas.next(1)](Value x) { return a * tanh(b * x); };
  if (name == "hardsigmoid")
    return [a = alphas.next(0.2), b = betas.next(0.5)](Value x) { return hard_sigmoid(x, a, b); };
  if (name == "clip")
    return [a = alphas.next(-HUGE_VAL), b = betas.next(HUGE_VAL)](Value x) {
      return clamp(x, scalar_like(x, a), scalar_like(x, b));
    };
  throw unsupported(sformat("the activation '{}'", name));
}

}  // namespace graft::onnx
