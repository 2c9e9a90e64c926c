#include "passes/kernels/copy.h"

#include <cstdint>

#include "hwy/cache_control.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "passes/kernels/copy.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graphfold::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void StreamBytes(absl::string_view bytes, char* out) {
  const hn::ScalableTag<uint8_t> d;
  const size_t lanes = hn::Lanes(d);
  const auto* from = reinterpret_cast<const uint8_t*>(bytes.data());
  // Such a store must be aligned.
  size_t done = bytes.copy(out, -reinterpret_cast<uintptr_t>(out) % lanes);
  for (; done + lanes <= bytes.size(); done += lanes)
    hn::Stream(hn::LoadU(d, from + done), d, reinterpret_cast<uint8_t*>(out + done));
  bytes.substr(done).copy(out + done, lanes);
  // Otherwise another thread might not see the bytes, whatever lock it takes.
  hwy::FlushStream();
}

}  // namespace graphfold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphfold {

HWY_EXPORT(StreamBytes);

void CopyPastCache(absl::string_view bytes, char* out) {
  HWY_DYNAMIC_DISPATCH(StreamBytes)(bytes, out);
}

}  // namespace graphfold
#endif
