// The settings of a RoCEv2 NIC.
#include <nanobind/stl/optional.h>

#include "bind/fields.hpp"
#include "bind/host.hpp"
#include "engine/roce/settings.hpp"

namespace plait::bind {

// clang-format off
void bind_roce(nb::module_& module) {
  {
    using Struct = engine::roce::DcqcnSettings;
    record<Struct>(module, "DcqcnSettings")
        .FIELD(gain).FIELD(cut_interval).FIELD(alpha_interval).FIELD(increase_interval)
        .FIELD(increase_bytes).FIELD(fast_recovery_steps).FIELD(additive_step).FIELD(hyper_step)
        .FIELD(min_rate).FIELD(clamp_target);
  }
  {
    using Struct = engine::roce::Settings;
    record<Struct>(module, "RoceSettings")
        .FIELD(ports).FIELD(link_rate).FIELD(first_source_port).FIELD(source_ports)
        .FIELD(ack_interval).FIELD(timeout).FIELD(retries).FIELD(give_up_after)
        .FIELD(cnp_interval).FIELD(cnp_delay)
        .def_rw("dcqcn", &Struct::dcqcn, nb::for_setter(nb::arg("value").none()));
  }
}
// clang-format on

}  // namespace plait::bind
