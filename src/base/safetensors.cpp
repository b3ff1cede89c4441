#include "base/safetensors.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/tensor.h"

namespace graft {
namespace {

std::string spelled(DType dtype) {
  std::string text(name(dtype));
  for (char& c : text) c = static_cast<char>(std::toupper(c));
  return text;
}

Tensor read_tensor(const JsonValue& entry, std::string_view data,
                   const std::shared_ptr<const FileBytes>& file) {
  const auto dtype = std::ranges::find(all_dtypes(), entry.at("dtype").string(), spelled);
  if (dtype == all_dtypes().end()) throw entry.at("dtype").mistaken_for("a type such as F32");
  Ints shape;
  for (const JsonValue& size : entry.at("shape").items()) shape.push_back(size.integer());
  const std::vector<JsonValue> ends = entry.at("data_offsets").items();
  if (ends.size() != 2) throw entry.at("data_offsets").mistaken_for("two offsets");
  const int64_t start = ends[0].integer(), end = ends[1].integer();
  // In floating point, where no shape overflows.
  auto bytes = static_cast<double>(element_bytes(*dtype));
  for (const int64_t size : shape) bytes *= static_cast<double>(size);
  if (start < 0 || end < start || end > std::ssize(data) ||
      bytes != static_cast<double>(end - start))
    throw bad_input("it is truncated or damaged: '{}' does not fit its bytes", entry.key());
  return {*dtype, shape, data.data() + start, file};
}

}  // namespace

NamedTensors read_safetensors(const std::shared_ptr<const FileBytes>& file) {
  const std::string_view bytes = file->bytes();
  uint64_t length = 0;
  if (bytes.size() >= sizeof length) std::memcpy(&length, bytes.data(), sizeof length);
  if (length == 0 || length > bytes.size() - sizeof length)
    throw bad_input("it is truncated, or not a safetensors file");
  NamedTensors tensors;
  for (const JsonValue& entry : JsonValue::parse(bytes.substr(sizeof length, length)).members())
    if (entry.key() != "__metadata__")
      tensors.emplace(entry.key(), read_tensor(entry, bytes.substr(sizeof length + length), file));
  return tensors;
}

void write_safetensors(const NamedTensors& tensors, const Sink& sink) {
  // With the widest first, all are aligned without the gaps that the format forbids.
  std::vector<std::pair<std::string, Tensor>> ordered(tensors.begin(), tensors.end());
  std::ranges::stable_sort(ordered, {},
                           [](const auto& each) { return -bits(each.second.dtype()); });
  nlohmann::json header = nlohmann::json::object();
  size_t end = 0;
  for (const auto& [name, tensor] : ordered) {
    header[name] = {{"dtype", spelled(tensor.dtype())},
                    {"shape", tensor.shape()},
                    {"data_offsets", {end, end + tensor.bytes()}}};
    end += tensor.bytes();
  }
  std::string text = header.dump();
  const uint64_t length = round_up(std::ssize(text), sizeof length);
  text.resize(length, ' ');
  sink({reinterpret_cast<const char*>(&length), sizeof length});
  sink(text);
  for (const auto& [name, tensor] : ordered) sink(bytes_of(tensor.to_host()));
}

}  // namespace graft
