// For drivers that run whichever protocol they are given the settings of.
#pragma once

#include <variant>

#include "engine/mrc/engine.hpp"
#include "engine/roce/engine.hpp"

namespace plait::engine {

using AnySettings = std::variant<mrc::Settings, roce::Settings>;

// Engines that share their settings also share the cache lines that hold them.
inline std::unique_ptr<Engine> make_engine(const std::shared_ptr<const AnySettings>& settings,
                                           uint64_t seed) {
  if (const auto* chosen = std::get_if<mrc::Settings>(settings.get())) {
    return std::make_unique<mrc::Engine>(std::shared_ptr<const mrc::Settings>(settings, chosen),
                                         seed);
  }
  const auto* chosen = &std::get<roce::Settings>(*settings);
  return std::make_unique<roce::Engine>(std::shared_ptr<const roce::Settings>(settings, chosen),
                                        seed);
}

inline std::unique_ptr<Engine> make_engine(const AnySettings& settings, uint64_t seed) {
  return make_engine(std::make_shared<const AnySettings>(settings), seed);
}

}  // namespace plait::engine
