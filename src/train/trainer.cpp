// The public API, over the Coach.
#include "graft/train.h"
#include "train/coach.h"
#include "train/file_network.h"

namespace graft {

class Trainer::Engine : public Coach {
 public:
  using Coach::Coach;
};

Trainer::Trainer(const std::string& path, const Training& training, const Options& options)
    : engine_(
          std::make_unique<Engine>(open_network(ModelFile::open(path), training, Settings(options)),
                                   training, loss_named(training.loss), Settings(options))) {}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

const std::vector<Port>& Trainer::inputs() const { return engine_->network().inputs; }
std::vector<std::string> Trainer::trained() const { return engine_->trained(); }
TrainingProgress Trainer::progress() const { return engine_->progress(); }
int64_t Trainer::replica() const { return engine_->mesh().replica; }
int64_t Trainer::replicas() const { return engine_->mesh().strategy.data; }

double Trainer::step(const Tensors& inputs, const Tensor& labels) {
  return engine_->step(inputs, labels);
}
std::vector<Tensor> Trainer::predict(const Tensors& inputs) { return engine_->predict(inputs); }
double Trainer::evaluate(const Tensors& inputs, const Tensor& labels) {
  return engine_->evaluate(inputs, labels).first;
}
Trainer::Tensors Trainer::parameters() const { return engine_->parameters(); }

Tensor Trainer::weight(const std::string& name) { return engine_->weight(name); }
std::string Trainer::share_weight(const std::string& name, bool remote) {
  return engine_->share_weight(name, remote);
}

void Trainer::save(const std::string& folder, const std::string& position) const {
  engine_->save(folder, position);
}
std::string Trainer::load(const std::string& folder) { return engine_->load(folder); }
void Trainer::export_onnx(const std::string& path) const { engine_->export_onnx(path); }

}  // namespace graft
