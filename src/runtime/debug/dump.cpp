#include "runtime/debug/dump.h"

#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/npy.h"
#include "base/text.h"
#include "runtime/debug/survey.h"

namespace graft {
namespace {

Origin origin_of(const Node& node) {
  return node.origins.empty() ? Origin{std::string(node.op->name), ""} : *node.origins.front();
}

}  // namespace

void Dump::remove(const std::string& folder) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error))
    if (const std::string name = entry.path().filename();
        matches_pattern(name, "*-*put*.npy") && name.find_first_not_of("0123456789") >= 4)
      std::filesystem::remove(entry.path(), error);
  if (std::filesystem::remove(folder + "/tensors.csv", error))
    std::filesystem::remove(folder, error);
}

Dump::Dump(std::string folder, bool saves_tensors)
    : folder_(std::move(folder)), saves_tensors_(saves_tensors) {
  remove(folder_);
  make_folder(folder_);
}

Dump::~Dump() {
  try {
    write_file(folder_ + "/tensors.csv", table_);
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

void Dump::begin(const Step& step) {
  step_ = &step;
  ++kernels_;
}

void Dump::add(std::string_view side, const Values& values, const Tensors& tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Origin node = origin_of(side == "output" ? values[i].node() : *step_->region.anchor);
    const std::string op = node.op + (node.is_gradient ? " gradient" : "");
    const std::string file = !saves_tensors_
                                 ? ""
                                 : sformat("{:04}-{}-{}{}.npy", kernels_ - 1,
                                           file_name_for(op + "-" + node.name), side, i);
    if (saves_tensors_) write_file(folder_ + "/" + file, npy_bytes({tensors[i]}));
    const Survey found(tensors[i]);
    const std::string numbers = found.finite == 0
                                    ? ",,"
                                    : sformat("{:.9g},{:.9g},{:.9g}", found.least, found.most,
                                              found.sum / static_cast<double>(found.finite));
    table_ += sformat("{},{},{},{},{},{},{},{},{},{},{}\n", kernels_ - 1, csv_cell(node.name),
                      csv_cell(op), values[i]->op->name, side, i, csv_cell(describe(tensors[i])),
                      numbers, found.nans, found.infinities, file);
  }
}

}  // namespace graft
