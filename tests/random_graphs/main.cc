// Writes the property test's graphs for tests/e2e/test_random_graphs.py, which runs them in
// TensorFlow: SEED.pb, and SEED.values.pb, whose Consts `feed/NODE` and `fetch/NODE` hold
// inputs and what the interpreter makes of them.

#include <filesystem>
#include <fstream>
#include <iostream>

#include "tests/random_graphs/random_graph.h"
#include "tests/support/same_values.h"

namespace graphfold::test {
namespace {

void AddValue(const std::string& name, const Array& value, tf::GraphDef& values) {
  tf::NodeDef& node = *values.add_node();
  node.set_name(name);
  *(*node.mutable_attr())["value"].mutable_tensor() = Encode(value);
}

void Write(const tf::GraphDef& graph, const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  Require(graph.SerializeToOstream(&file) && file.flush(), "cannot write " + path);
}

void WriteCase(uint32_t seed, const std::filesystem::path& folder) {
  const TestGraph graph = BuildGraph(RandomGraph(seed));
  const Feeds feeds = SampleFeeds(graph, static_cast<int>(seed % 2));
  tf::GraphDef values;
  for (const auto& [name, value] : feeds) AddValue("feed/" + name, value, values);
  for (const std::string& name : graph.fetches) {
    AddValue("fetch/" + name, Interpret(graph.def, feeds, {name})[0], values);
  }
  const std::string stem = folder / std::to_string(seed);
  Write(graph.def, stem + ".pb");
  Write(values, stem + ".values.pb");
}

}  // namespace
}  // namespace graphfold::test

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: write_random_graphs FOLDER FIRST_SEED COUNT\n";
    return 2;
  }
  uint32_t seed = std::atoi(argv[2]);
  try {
    for (int left = std::atoi(argv[3]); left > 0; --left, ++seed) {
      graphfold::test::WriteCase(seed, argv[1]);
    }
  } catch (const std::exception& error) {
    std::cerr << graphfold::test::RandomGraph(seed) << "seed " << seed << ": " << error.what()
              << "\n";
    return 1;
  }
}
