// Binding plain structs and addresses.
#pragma once

#include <nanobind/nanobind.h>

#include <algorithm>

#include "wire/icrc.hpp"

// A member of the type named `Struct` in the current scope.
#define FIELD(name) def_rw(#name, &Struct::name)

namespace plait::bind {

namespace nb = nanobind;

template <class Struct>
nb::class_<Struct> record(nb::module_& module, const char* name) {
  nb::class_<Struct> bound(module, name);
  bound.def(nb::init<>());
  return bound;
}

inline wire::Bytes view(const nb::bytes& bytes) {
  return {static_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

inline wire::IpAddress ip_address(const nb::bytes& packed) {
  if (packed.size() != 4 && packed.size() != 16) throw nb::value_error("not a packed IP address");
  wire::IpAddress address{.size = static_cast<uint8_t>(packed.size())};
  std::ranges::copy(view(packed), address.bytes.begin());
  return address;
}

}  // namespace plait::bind
