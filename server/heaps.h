#pragma once

#include <cstddef>
#include <vector>

namespace graphfold::server {

// Has malloc's heaps, which threads take one each, keep their memory while calls come
// in, and give it back on request. Make one, before the process starts any thread.
class Heaps {
 public:
  explicit Heaps(size_t workers);
  Heaps(const Heaps&) = delete;
  Heaps& operator=(const Heaps&) = delete;
  ~Heaps();

  // Hands the system the memory that malloc holds but nothing uses.
  void ReturnFreeMemory();

 private:
  // A small block in each heap.
  std::vector<void*> handles_;
};

}  // namespace graphfold::server
