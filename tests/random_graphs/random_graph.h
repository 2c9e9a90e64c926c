#pragma once

#include <cstdint>
#include <string>

namespace graphfold::test {

// A small graph that TensorFlow can run, as graph text, and the same for the same seed.
// It is dense in layers, scalings and batch norms, and in what makes a fold wrong: other
// axes of the same size, second readers, shared and fed constants, branches and loops.
std::string RandomGraph(uint32_t seed);

}  // namespace graphfold::test
