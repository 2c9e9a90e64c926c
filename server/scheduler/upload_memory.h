#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

namespace graphfold::server {

// Memory for uploads. Having the system clear fresh pages costs more than the
// upload that fills them, so the block that was freed last waits for the next
// upload. Only one is kept, so that it fits in the reservation that was
// released with it. Thread-safe.
class UploadMemory {
 public:
  ~UploadMemory() { ReplaceSpare({}); }

  // Null if the system has no room. The block may hold an earlier upload's bytes,
  // and must not outlive this object.
  std::shared_ptr<char> Allocate(size_t size);
  // Frees the spare block if it was already unused when this was last called.
  void DropStaleSpare();

 private:
  struct Pages {
    void* start = nullptr;
    size_t size = 0;
    bool stale = false;
  };

  Pages ExchangeSpare(Pages pages);
  void ReplaceSpare(Pages pages);

  std::mutex mutex_;
  Pages spare_;
};

}  // namespace graphfold::server
