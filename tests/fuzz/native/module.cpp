#include <nanobind/stl/array.h>
#include <nanobind/stl/variant.h>

#include "bind/fields.hpp"
#include "bind/plan.hpp"
#include "fuzzers.hpp"

using namespace plait;
using namespace plait::engine;
using bind::view;
using nanobind::bytes;

NB_MODULE(_fuzzers, module) {
  using fuzz::Input;
  module.def("codecs", [](const bytes& data) { fuzz::codecs(Input(view(data))); });
  module.def("engines", [](AnySettings settings, ConnectionSetup setup, const bytes& data) {
    fuzz::engines({settings, setup}, Input(view(data)));
  });
  module.def("ranks",
             [](AnySettings settings, ConnectionSetup setup, bind::PlanHandle plan,
                executor::Reduction reduction, executor::Signature signature, const bytes& data) {
               fuzz::ranks({settings, setup}, {0, plan.plan, reduction, signature, {}, true},
                           Input(view(data)));
             });
}
