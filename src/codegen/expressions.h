// Writes the fused expressions of a region. Movement becomes index arithmetic. How elements are
// loaded and stored is left to each execution model.
#pragma once

#include <map>
#include <string>

#include "codegen/code.h"
#include "codegen/indexing.h"

namespace graft {

class Expressions : public Code {
 public:
  /// `point` is the index in the region's domain, in terms of the kernel's loop variables.
  Expressions(const Region& region, const Index& point);
  virtual ~Expressions() = default;

  /// The name of a vector that holds `value` at `index`.
  std::string at(Value value, const Index& index);
  /// The same for a value of the spine, at its own index.
  std::string at(Value value) { return at(value, index_of(value)); }
  const Index& index_of(Value spine) const { return indices_.at(spine->id); }
  /// Says what the template has computed for a value of the spine.
  void define(Value spine, const std::string& vector);

  /// Where an operand is, if it is an input or a view of one.
  Address address(Value value, const Index& index) const;
  /// The name of an input's or an output's memory.
  std::string buffer(Value value) const;
  std::string pointer(const Address& address);
  /// Lane 0 of `vector` as a safe position on an axis. A bad one is reported as `node`'s.
  Size checked(const Node& node, const std::string& vector, const Size& length);

 protected:
  virtual std::string load(Value input, const Index& index) = 0;
  virtual std::string number(DType dtype, const Size& size) = 0;
  virtual std::string moved(Value value, const Index& index);
  virtual std::string gathered(Value value, Index index);
  std::string compute(Value value, const Index& index);

  const Region& region() const { return region_; }
  bool may_overlap(Value value) const;
  const std::vector<const Node*>& checked_nodes() const { return checked_; }
  /// The statements for one of so many shares. No element is written twice, so they may run at any
  /// time.
  std::string clear_padding(std::string_view share, std::string_view shares);

 private:
  bool is_rounded(Value half) const;
  void clear_padding(Value output, std::string_view share, std::string_view shares);

  const Region& region_;
  std::map<int, Index> indices_;
  std::vector<const Node*> checked_;
};

}  // namespace graft
