// A UDP payload and its envelope, as Python sees them.
#pragma once

#include <nanobind/nanobind.h>

#include "engine/types.hpp"

namespace plait::bind {

struct Datagram {
  engine::Node source = 0, destination = 0;
  engine::Port port = 0;
  uint16_t source_port = 0;
  engine::TrafficClass traffic_class = engine::TrafficClass::no_trim;
  bool congested = false;
  uint16_t untrimmed_length = 0;
  nanobind::bytes data{"", 0};

  // As its receiver sees it.
  engine::Envelope envelope() const {
    return {.node = source,
            .entropy = uint32_t{source_port} << 16,
            .port = port,
            .traffic_class = traffic_class,
            .congested = congested,
            .untrimmed_length = untrimmed_length};
  }
};

}  // namespace plait::bind
