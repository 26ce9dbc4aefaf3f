#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace plait::bind {

// Releases the GIL while it lives. Before 3.14, Python ends a daemon thread that wants the GIL back
// during shutdown by unwinding its stack, which would abort the process from a destructor.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

}  // namespace plait::bind
