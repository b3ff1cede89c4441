// Checked access to a node's attributes.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "import/onnx/proto.h"

namespace graft::onnx {

/// "`what` is not supported", with a remedy.
Error unsupported(std::string_view what);
/// The error, with the remedy for a model that breaks the standard.
Error malformed(const Error& error);

/// In a function, the value may be one of the caller's, where it has another name.
struct NamedAttribute {
  std::string_view name;
  const Attribute* value;
};

/// Notes which are read. One that is not gets the node refused, so a translator cannot overlook
/// one, whichever opset adds it. What has no fallback is required.
class Attributes {
 public:
  explicit Attributes(std::span<const NamedAttribute> attributes)
      : attributes_(attributes), read_(attributes.size()) {}

  bool has(std::string_view attribute) const;
  int64_t integer(std::string_view attribute, std::optional<int64_t> fallback = {});
  bool flag(std::string_view attribute, bool fallback = false);
  double real(std::string_view attribute, std::optional<double> fallback = {});
  double any_number(std::string_view attribute, double fallback);
  Ints integers(std::string_view attribute, std::optional<Ints> fallback = {});
  std::vector<double> reals(std::string_view attribute);
  const std::string& text(std::string_view attribute);
  const std::vector<std::string>& texts(std::string_view attribute);
  /// The first of the choices is the default.
  std::string_view choice(std::string_view attribute,
                          std::initializer_list<std::string_view> choices);
  /// A number, or a list of them, is a tensor too.
  Tensor tensor(std::string_view attribute);
  const GraphProto& subgraph(std::string_view attribute);

  /// For what cannot affect the results.
  void ignore(std::string_view attribute);
  void check_all_read() const;

 private:
  const Attribute& read(std::string_view name);
  const Attribute& read(std::string_view name, Attribute::Kind kind, std::string_view described);

  std::span<const NamedAttribute> attributes_;
  std::vector<bool> read_;
};

}  // namespace graft::onnx
