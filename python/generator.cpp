#include "generator.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "gil.h"
#include "graft/generate.h"

namespace graft {
namespace {

namespace nb = nanobind;
using Stream = Generator::Stream;

/// Without the GIL, but heeding Ctrl-C.
template <class Work>
auto patiently(Work work) {
  return without_gil([&, poll = signal_check()] { return work(poll); });
}

void bind_settings(nb::module_& module) {
  nb::class_<GeneratorSettings>(module, "GeneratorSettings")
      .def(nb::init<>())
      .def_rw("weights", &GeneratorSettings::weights)
      .def_rw("cache_dtype", &GeneratorSettings::cache_dtype)
      .def_rw("cache_tokens", &GeneratorSettings::cache_tokens)
      .def_rw("block_size", &GeneratorSettings::block_size)
      .def_rw("step_tokens", &GeneratorSettings::step_tokens);
  nb::class_<Sampling>(module, "Sampling")
      .def(nb::init<>())
      .def_rw("max_new_tokens", &Sampling::max_new_tokens)
      .def_rw("temperature", &Sampling::temperature)
      .def_rw("top_k", &Sampling::top_k)
      .def_rw("top_p", &Sampling::top_p)
      .def_rw("seed", &Sampling::seed)
      .def_rw("stop_tokens", &Sampling::stop_tokens);
}

void bind_stream(nb::module_& module) {
  nb::enum_<Stream::Finish>(module, "Finish")
      .value("stop", Stream::Finish::stop)
      .value("length", Stream::Finish::length)
      .value("cancelled", Stream::Finish::cancelled);
  nb::class_<Stream>(module, "TokenStream")
      .def("next",
           [](Stream& stream) {
             return patiently([&](const Poll& poll) { return stream.next(poll); });
           })
      .def("cancel", &Stream::cancel, nb::call_guard<WithoutGil>())
      .def("finish_reason", &Stream::finish_reason, nb::call_guard<WithoutGil>());
}

}  // namespace

void bind_generator(nb::module_& module) {
  bind_settings(module);
  bind_stream(module);
  nb::class_<Generator>(module, "Generator")
      .def_static(
          "open",
          [](const nb::bytes& folder, const GeneratorSettings& settings, const Options& options) {
            return without_gil(
                [&, path = raw(folder)] { return Generator(path, settings, options); });
          })
      .def("generate",
           [](const Generator& generator, const std::vector<Tokens>& prompts,
              const Sampling& sampling) {
             return patiently(
                 [&](const Poll& poll) { return generator.generate(prompts, sampling, poll); });
           })
      .def("stream", &Generator::stream, nb::call_guard<WithoutGil>())
      .def("score",
           [](const Generator& generator, const Tokens& tokens) {
             return patiently([&](const Poll& poll) { return generator.score(tokens, poll); });
           })
      .def("context", &Generator::context)
      .def("explain", &Generator::explain, nb::call_guard<WithoutGil>())
      .def("stats", &Generator::stats, nb::call_guard<WithoutGil>());
}

}  // namespace graft
