#pragma once

#include <cstddef>

namespace graphfold::server {

// What this process takes from the machine.
struct ProcessUsage {
  size_t resident_bytes = 0;
  size_t virtual_bytes = 0;
  size_t open_files = 0;
  size_t max_open_files = 0;
  double cpu_seconds = 0;
};

ProcessUsage MeasureProcess();

}  // namespace graphfold::server
