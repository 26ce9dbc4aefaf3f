// Each throws if a promise is broken. The sanitizers watch the rest.
#pragma once

#include "engine/executor/runner.hpp"
#include "engine/protocols.hpp"
#include "input.hpp"

namespace plait::fuzz {

// What Python's profiles give each end of a connection.
struct Terms {
  engine::AnySettings settings;
  engine::ConnectionSetup setup;
};

void codecs(Input input);
void engines(const Terms& terms, Input input);
// `call` lacks its memory, and is rank 0's part for two ranks.
void ranks(const Terms& terms, const engine::executor::Call& call, Input input);

}  // namespace plait::fuzz
