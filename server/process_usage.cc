#include "server/process_usage.h"

#include <sys/resource.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <fstream>
#include <iterator>

namespace graphfold::server {

ProcessUsage MeasureProcess() {
  size_t virtual_pages = 0;
  size_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> virtual_pages >> resident_pages;
  const size_t page = getpagesize();
  std::error_code ignored;
  const size_t files = std::distance(std::filesystem::directory_iterator("/proc/self/fd", ignored),
                                     std::filesystem::directory_iterator());
  rlimit file_limit{};
  getrlimit(RLIMIT_NOFILE, &file_limit);
  return {.resident_bytes = resident_pages * page,
          .virtual_bytes = virtual_pages * page,
          .open_files = files,
          .max_open_files = file_limit.rlim_cur,
          .cpu_seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC};
}

}  // namespace graphfold::server
