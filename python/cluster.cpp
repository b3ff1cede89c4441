#include "cluster.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "base/error.h"
#include "cluster/job.h"
#include "gil.h"
#include "ops/collective.h"
#include "ops/movement.h"

namespace graft {
namespace {

namespace nb = nanobind;
using Kind = Exchange::Kind;

template <class Enum>
Enum named(const char* what, const std::string& name, const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    throw bad_input("there is no {} '{}'", what, name).remedy(suggest(name, names));
  return static_cast<Enum>(found - names.begin());
}

/// `root` is a position in the group. A receive takes a tensor that is like the one to come.
Value collective(const std::string& kind, const Ints& ranks, int64_t self, int64_t root,
                 const std::string& reduction, Value x) {
  const Group group{ranks, self};
  const auto how = named<Reduction>("reduction", reduction, reduction_names());
  const auto nothing = [&] { return slice(reshape(x, {x.type().count()}), 0, 0, 0); };
  switch (named<Kind>("collective", kind, collective_names())) {
    case Kind::broadcast:
      return broadcast_from(x, group, root);
    case Kind::all_reduce:
      return all_reduce(x, group, how);
    case Kind::reduce:
      return reduce_to(x, group, root, how);
    case Kind::all_gather:
      return all_gather(x, group);
    case Kind::reduce_scatter:
      return reduce_scatter(x, group, how);
    case Kind::all_to_all:
      return all_to_all(x, group);
    case Kind::send:
      return send(x, ranks[self], ranks[root]);
    case Kind::receive:
      return receive(nothing(), x.shape(), ranks[root], ranks[self]);
    case Kind::barrier:
      break;
  }
  return barrier(nothing(), group);
}

}  // namespace

void bind_cluster(nb::module_& module) {
  module.def("collective", &collective);
  module.def("join", [] {
    const Job& job = *without_gil([poll = signal_check()] {
      const Settings settings;
      const Patience patience(settings.timeout, poll);
      return &Job::join(settings);
    });
    return nb::make_tuple(job.rank(), job.size(), job.seat().device.value_or(0), job.seat().role);
  });
}

}  // namespace graft
