#pragma once

#include <string>
#include <vector>

#include "passes/base/cancellation.h"

namespace graphfold {

// While it lives, a signal that would end the process cancels the write to `path` instead,
// so that the write can remove what it has begun. The destructor then lets the signal take
// effect. A signal that the process ignores, as under nohup, stays ignored.
//
// Only one may exist at a time.
class DeferredSignals {
 public:
  explicit DeferredSignals(const std::string& path);
  ~DeferredSignals();
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;

  static const Cancellation& cancellation();

 private:
  std::vector<int> deferred_;
};

}  // namespace graphfold
