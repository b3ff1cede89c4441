#include "builder.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "base/error.h"
#include "gil.h"
#include "ops/activation.h"
#include "ops/contraction.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/marks.h"
#include "ops/movement.h"
#include "ops/norm.h"
#include "ops/random.h"
#include "ops/reduce.h"
#include "ops/serial.h"
#include "train/loss.h"
#include "transform/differentiate.h"

namespace graft {

/// A size that is no constant. Python has an `int` for any other.
struct Expression {
  Size size;
};

}  // namespace graft

namespace nanobind::detail {

template <>
struct type_caster<graft::Size> {
  NB_TYPE_CASTER(graft::Size, const_name("Size"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (isinstance<graft::Expression>(source)) {
      value = inst_ptr<graft::Expression>(source)->size;
      return true;
    }
    int64_t number = 0;
    const bool is_number = PyLong_Check(source.ptr()) && try_cast(source, number);
    value = number;
    return is_number;
  }
  static handle from_cpp(const graft::Size& size, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return size.is_constant() ? handle(PyLong_FromLongLong(size.constant()))
                              : make_caster<graft::Expression>::from_cpp(graft::Expression{size},
                                                                         rv_policy::move, nullptr);
  }
};

}  // namespace nanobind::detail

namespace graft {
namespace {

namespace nb = nanobind;

thread_local Graph* current = nullptr;

Graph& graph() {
  if (current == nullptr)
    throw bad_input("a traced size was used after its function had returned").remedy("return it");
  return *current;
}

Symbols& symbols() { return graph().symbols(); }

Values build_in_python(nb::handle build, Graph& graph, const Values& arguments) {
  const auto restore = [](Graph** outer) { current = *outer; };
  Graph* outer = std::exchange(current, &graph);
  const std::unique_ptr<Graph*, decltype(restore)> scope(&outer);
  return nb::cast<Values>(build(arguments));
}

DType dtype_named(std::string_view name) { return parse_dtype(name).value(); }

const Op& op_named(std::string_view name) {
  const Op* op = find_op(name);
  if (op == nullptr) throw bad_input("there is no op '{}'", name);
  return *op;
}

Value constant(nb::handle number, DType dtype) {
  if (nb::isinstance<Value>(number)) return cast(nb::cast<Value>(number), dtype);
  if (Size size; !is_float(dtype) || !PyLong_Check(number.ptr()))
    if (nb::try_cast(number, size)) return cast(sizes(graph(), {size}, {}), dtype);
  return cast(scalar(graph(), DType::f64, nb::cast<double>(number)), dtype);
}

/// A number takes the type of the last value.
Values as_values(nb::handle operands) {
  DType dtype = DType::f32;
  for (const nb::handle each : operands)
    if (nb::isinstance<Value>(each)) dtype = nb::cast<Value>(each).dtype();
  Values values;
  for (const nb::handle each : operands)
    values.push_back(nb::isinstance<Value>(each) ? nb::cast<Value>(each) : constant(each, dtype));
  return values;
}

Attrs as_attrs(const Op& op, const nb::kwargs& given) {
  Attrs attrs;
  for (const auto& [name, example] : op.attributes) {
    const nb::object attr = given[nb::str(name.data(), name.size())];
    std::visit(
        [&]<class T>(T& field) {
          if constexpr (std::is_same_v<T, DType>) {
            field = dtype_named(nb::cast<std::string>(attr));
          } else {
            field = nb::cast<T>(attr);
          }
        },
        attrs.emplace_back(example));
  }
  return attrs;
}

void bind_sizes(nb::module_& ir) {
  nb::class_<Expression> size(ir, "Expression");
  const auto define = [&](const std::string& name, auto function) {
    size.def(("__" + name + "__").c_str(),
             [=](const Expression& a, const Size& b) { return function(a.size, b); },
             nb::is_operator());
  };
  const auto both_ways = [&](const std::string& name, Size (*function)(const Size&, const Size&)) {
    define(name, function);
    define("r" + name, [=](const Size& a, const Size& b) { return function(b, a); });
  };
  both_ways("add", operator+);
  both_ways("sub", operator-);
  both_ways("mul", operator*);
  both_ways("floordiv", floor_div);
  both_ways("mod", floor_mod);
  // What leaves the integers fixes the size.
  for (const char* name : {"add", "sub", "mul", "truediv", "pow"})
    for (const std::string& method : {sformat("__{}__", name), sformat("__r{}__", name)})
      size.def(method.c_str(), [method](const Expression& a, nb::handle b) -> nb::object {
        if (!PyFloat_Check(b.ptr()) && !PyLong_Check(b.ptr()) && !nb::isinstance<Expression>(b))
          return nb::borrow(nb::not_implemented());
        return nb::float_(static_cast<double>(symbols().specialise(a.size)))
            .attr(method.c_str())(nb::float_(b));
      });
  define("eq", [](const Size& a, const Size& b) { return symbols().equal(a, b); });
  define("ne", [](const Size& a, const Size& b) { return !symbols().equal(a, b); });
  define("lt", [](const Size& a, const Size& b) { return symbols().less(a, b); });
  define("le", [](const Size& a, const Size& b) { return symbols().less_equal(a, b); });
  define("gt", [](const Size& a, const Size& b) { return symbols().less(b, a); });
  define("ge", [](const Size& a, const Size& b) { return symbols().less_equal(b, a); });
  size.def("__neg__", [](const Expression& a) { return -a.size; })
      .def("__bool__", [](const Expression& a) { return !symbols().equal(a.size, 0); })
      .def("__index__", [](const Expression& a) { return symbols().specialise(a.size); })
      .def("__hash__", [](const Expression& a) { return symbols().specialise(a.size); })
      .def("__repr__", [](const Expression& a) { return a.size.str(); });
  ir.def("least", [](const Size& a, const Size& b) { return symbols().min(a, b); });
  ir.def("greatest", [](const Size& a, const Size& b) { return symbols().max(a, b); });
}

void bind_values(nb::module_& ir) {
  nb::class_<Value> value(ir, "Value");
  value.def_prop_ro("dtype", [](Value x) { return name(x.dtype()); })
      .def_prop_ro("shape", [](Value x) { return x.shape(); })
      .def_prop_ro("rank", &Value::rank)
      .def("__neg__", [](Value x) { return -x; })
      .def("__invert__", [](Value x) { return ~x; })
      .def("__bool__", [](Value) -> bool { throw bad_input("it depends on a tensor's elements"); });
  const auto define = [&](const char* name, const Op& op, bool swapped) {
    value.def(name, [&op, swapped](nb::handle a, nb::handle b) {
      return elementwise(op, as_values(swapped ? nb::make_tuple(b, a) : nb::make_tuple(a, b)));
    });
  };
  for (const auto& [name, op] :
       {std::pair("add", &op::add), std::pair("sub", &op::sub), std::pair("mul", &op::mul),
        std::pair("truediv", &op::div), std::pair("and", &op::bit_and),
        std::pair("or", &op::bit_or), std::pair("xor", &op::bit_xor)}) {
    define(sformat("__{}__", name).c_str(), *op, false);
    define(sformat("__r{}__", name).c_str(), *op, true);
  }
  define("__lt__", op::less, false);
  define("__gt__", op::less, true);
  define("__le__", op::less_equal, false);
  define("__ge__", op::less_equal, true);
}

void bind_leaves(nb::module_& ir) {
  ir.def("weight", [](const Tensor& tensor) { return graph().constant(tensor); });
  ir.def("convert", [](nb::handle x, std::string_view to) { return constant(x, dtype_named(to)); });
  ir.def("table", [](const std::vector<double>& numbers, std::string_view dtype) {
    return graph().constant(tensor_of(dtype_named(dtype), {std::ssize(numbers)}, numbers));
  });
  ir.def("iota", [](const Size& count) { return iota(graph(), count); });
  ir.def("come_from", [](const std::string& op, const std::string& name) {
    graph().origins = {std::make_shared<const Origin>(Origin{op, name})};
  });
  ir.def("rehearse", [](nb::handle build) {
    Graph scratch;
    build_in_python(build, scratch, {});
  });
  ir.def("stand_in", [](std::string_view dtype, const Shape& shape) {
    return graph().input(std::to_string(graph().value_count()), {dtype_named(dtype), shape});
  });
}

void bind_ops(nb::module_& ir) {
  ir.def("apply", [](std::string_view name, const Values& operands, const nb::kwargs& attrs) {
    return apply_op(graph(), op_named(name), operands, as_attrs(op_named(name), attrs));
  });
  ir.def("each", [](std::string_view name, const nb::args& operands, const nb::kwargs& attrs) {
    return elementwise(op_named(name), as_values(operands), as_attrs(op_named(name), attrs));
  });
  ir.def("reduce", [](std::string_view name, Value x, const Ints& axes) {
    return reduce(op_named(name), x, axes);
  });
  ir.def("random_normal", [](Value key, Value counter, const Shape& shape, std::string_view dtype) {
    return random_normal({key, counter}, shape, dtype_named(dtype));
  });
  ir.def("random_uniform",
         [](Value key, Value counter, const Shape& shape, std::string_view dtype) {
           return random_uniform({key, counter}, shape, dtype_named(dtype));
         });
  ir.def("softmax", &softmax).def("log_softmax", &log_softmax).def("layer_norm", &layer_norm);
  ir.def("cross_entropy", &cross_entropy);
  ir.def("log_one_plus", &log_one_plus).def("exp_minus_one", &exp_minus_one);
  ir.def("reshape", &reshape).def("transpose", &transpose).def("swap_axes", &swap_axes);
  ir.def("broadcast", &broadcast).def("unsqueeze", &unsqueeze).def("squeeze", &squeeze);
  ir.def("slice", nb::overload_cast<Value, int64_t, const Size&, const Size&, int64_t>(&slice),
         nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg("step") = 1);
  ir.def("reverse", &reverse).def("concat", &concat).def("pad", &pad).def("windows", &windows);
  ir.def("take", &take).def("gather", &gather).def("scatter", &scatter).def("matmul", &matmul);
  ir.def("sort", nb::overload_cast<Value, int64_t, bool, const Size&>(&sort));
}

void bind_transforms(nb::module_& ir) {
  ir.def("distinct", &distinct).def("stop_gradient", &stop_gradient);
  // Zeros stand for a gradient that does not reach its target.
  ir.def("differentiate",
         [](const Values& results, Values seeds, const Values& targets, bool gated) {
           for (size_t i = 0; i < seeds.size(); ++i)
             seeds[i] = broadcast(seeds[i], results.at(i).shape());
           Values gradients = differentiate(results, seeds, targets, gated);
           for (size_t i = 0; i < gradients.size(); ++i)
             if (!gradients[i]) gradients[i] = zeros(targets[i], targets[i].shape());
           return gradients;
         });
  // `round` gets what the variables hold, and gives whether to go on and their next values.
  ir.def("loop", [](Value starts, const Values& firsts, nb::handle round) {
    const int64_t number = graph().value_count();
    Values carried;
    for (const Value x : firsts)
      carried.emplace_back(
          graph().add(Carried::op, {}, {number, std::ssize(carried), x.shape(), x.dtype()}));
    Values operands = {starts};
    for (const Values& more : {firsts, carried, nb::cast<Values>(round(carried))})
      operands.insert(operands.end(), more.begin(), more.end());
    return graph().add(Loop::op, operands, {number}).results();
  });
}

}  // namespace

void bind_builder(nb::module_& ir) {
  bind_sizes(ir);
  bind_values(ir);
  bind_leaves(ir);
  bind_ops(ir);
  bind_transforms(ir);
}

Build in_python(nb::object function) {
  return [held = shared(std::move(function))](Graph& graph, const Values& arguments) {
    const nb::gil_scoped_acquire locked;
    try {
      return build_in_python(*held, graph, arguments);
    } catch (const nb::python_error& error) {
      if (!error.matches(nb::module_::import_("graft").attr("Error"))) throw;
      throw bad_input("{}", nb::str(error.value()).c_str());
    }
  };
}

}  // namespace graft
