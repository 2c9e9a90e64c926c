#include "passes/kernels/copy.h"

#include <numeric>
#include <string>

#include "gtest/gtest.h"
#include "tests/kernels/each_target.h"

namespace graphfold {
namespace {

TEST_P(Kernels, CopyEveryLengthToEveryAlignment) {
  std::string source(200, '\0');
  std::iota(source.begin(), source.end(), 1);
  for (size_t offset = 0; offset <= 64; ++offset) {
    for (size_t size = 0; size < source.size(); ++size) {
      std::string copy(offset + size + 64, '\0');
      std::string expected = copy;
      expected.replace(offset, size, source, 1, size);
      CopyPastCache({&source[1], size}, &copy[offset]);
      ASSERT_EQ(copy, expected) << size << " bytes at " << offset;
    }
  }
}

}  // namespace
}  // namespace graphfold
