#include "cli/inputs.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/npy.h"
#include "cli/made_up.h"
#include "cli/npz.h"

namespace graft {
namespace {

struct InputFile {
  std::string name;  ///< Empty if the argument is a bare path.
  std::string path;
};

/// Splits `NAME=PATH`, unless the whole argument is a file, as in `lr=0.1/in.npz`. Either part
/// may hold a `=` of its own.
InputFile split(const std::string& argument) {
  std::error_code error;
  const size_t equals = argument.find('=');
  if (equals == std::string::npos || std::filesystem::exists(argument, error))
    return {"", argument};
  for (size_t at = equals; at != std::string::npos; at = argument.find('=', at + 1))
    if (std::filesystem::exists(argument.substr(at + 1), error))
      return {argument.substr(0, at), argument.substr(at + 1)};
  return {argument.substr(0, equals), argument.substr(equals + 1)};
}

const Port& port_named(const std::string& name, const std::vector<Port>& ports) {
  std::vector<std::string> names;
  for (const Port& port : ports) {
    if (port.name == name) return port;
    names.push_back(port.name);
  }
  throw bad_input("the model has no input '{}'", name).remedy(suggest(name, names));
}

NamedArrays arrays_in(std::string_view bytes, const std::string& name,
                      const std::vector<Port>& ports) {
  if (is_npz(bytes)) {
    if (name.empty()) return read_npz(bytes);
    throw bad_input("an archive names its own arrays").remedy(sformat("leave out '{}='", name));
  }
  const Array array = read_npy(bytes);
  if (!name.empty()) return {{name, array}};
  if (ports.size() == 1) return {{ports[0].name, array}};
  throw bad_input("the model has {} inputs, and this array has no name", ports.size())
      .remedy("-i NAME=FILE.npy");
}

void read_into(NamedTensors& inputs, const InputFile& file, const std::vector<Port>& ports) {
  const std::shared_ptr<const FileBytes> content = FileBytes::open(file.path);
  try {
    for (const auto& [name, array] : arrays_in(content->bytes(), file.name, ports)) {
      if (!port_named(name, ports).complex && array.complex)
        throw bad_input("the array holds complex64, but the input '{}' is real", name)
            .remedy("save its real part");
      if (!inputs.emplace(name, array.tensor).second)
        throw bad_input("the input '{}' is given twice", name).remedy("give it once");
    }
  } catch (const Error& error) {
    throw error.at(file.path);
  }
}

/// Reads "1x128" or "1,128". No sizes at all make a scalar.
Ints parse_sizes(std::string_view text) {
  Ints sizes;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const size_t stop = std::min(text.find_first_of("xX,", start), text.size());
    int64_t size = -1;
    if (std::from_chars(text.data() + start, text.data() + stop, size).ptr != text.data() + stop ||
        size < 0)
      throw bad_input("'{}' is not a size", text.substr(start, stop - start))
          .remedy("whole numbers joined by x, as in NAME=1x128");
    sizes.push_back(size);
    start = stop + 1;
  }
  return sizes;
}

void add_shape(Shapes& shapes, const std::string& argument, const std::vector<Port>& ports) {
  try {
    const size_t equals = argument.rfind('=');
    if (equals == std::string::npos && ports.size() != 1)
      throw bad_input("no input is named").remedy("--shape NAME=1x128");
    const std::string name =
        equals == std::string::npos ? ports[0].name : argument.substr(0, equals);
    port_named(name, ports);
    const Ints sizes =
        parse_sizes(equals == std::string::npos ? argument : argument.substr(equals + 1));
    if (const Ints& known = shapes.emplace(name, sizes).first->second; known != sizes)
      throw bad_input("'{}' already has the shape {}", name, known).remedy("give one shape");
  } catch (const Error& error) {
    throw error.at("--shape " + argument);
  }
}

}  // namespace

std::vector<Flag> ModelFlags::with(const std::vector<Flag>& own) {
  std::vector<Flag> flags = {
      {"MODEL", "FILE", "An ONNX, .info or .graft file, or a Paddle model", &model},
      {"-i,--input", "IN.npz|NAME=IN.npy", "Inputs; any that are not given are generated", &files},
      {"--shape", "NAME=1x128", "The shape of a generated input", &shapes},
      {"--seed", "N", "The seed of generated inputs (default 0)", &seed}};
  flags.insert(flags.end(), own.begin(), own.end());
  return flags;
}

NamedTensors ModelFlags::inputs(const std::vector<Port>& ports, int64_t batch) const {
  NamedTensors inputs;
  for (const std::string& argument : files) read_into(inputs, split(argument), ports);
  Shapes known;
  for (const auto& [name, tensor] : inputs) known[name] = tensor.shape();
  for (const std::string& argument : shapes) add_shape(known, argument, ports);
  generate_missing(inputs, ports, known, seed, batch);
  return inputs;
}

bool ModelFlags::reads(const std::string& path) const {
  auto is_path = [&](const std::string& other) {
    std::error_code error;
    return std::filesystem::equivalent(path, other, error);
  };
  return is_path(model) || std::any_of(files.begin(), files.end(), [&](const std::string& file) {
           return is_path(split(file).path);
         });
}

}  // namespace graft
