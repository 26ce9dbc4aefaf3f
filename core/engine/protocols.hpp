// For drivers that run whichever protocol they are given the settings of.
#pragma once

#include <variant>

#include "engine/mrc/engine.hpp"
#include "engine/roce/engine.hpp"

namespace plait::engine {

using AnySettings = std::variant<mrc::Settings, roce::Settings>;

inline std::unique_ptr<Engine> make_engine(const AnySettings& settings, uint64_t seed) {
  if (const auto* chosen = std::get_if<mrc::Settings>(&settings)) {
    return std::make_unique<mrc::Engine>(*chosen, seed);
  }
  return std::make_unique<roce::Engine>(std::get<roce::Settings>(settings), seed);
}

}  // namespace plait::engine
