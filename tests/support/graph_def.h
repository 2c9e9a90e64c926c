#pragma once

// Between graph text and TensorFlow's messages. Errors are std::runtime_error.

#include <map>
#include <string>
#include <vector>

#include "graphfold/tf/graph.pb.h"
#include "tests/support/array.h"

namespace graphfold::test {

struct TestGraph {
  tf::GraphDef def;
  std::vector<std::string> feeds;
  std::vector<std::string> fetches;
  // Values to feed, by node.
  std::map<std::string, Array> samples;
};

TestGraph BuildGraph(const std::string& text);
tf::GraphDef ParseGraphDef(const std::string& bytes);

// The value of the attribute `key`, from its text.
tf::AttrValue ParseAttrValue(const std::string& key, const std::string& text);
std::string AttrText(const tf::AttrValue& value);
// For people to read: large constants show only their type.
std::string PrintGraph(const tf::GraphDef& graph);

Array Decode(const tf::TensorProto& tensor);
// With fewer values than elements, or for a scalar, as a list; otherwise as bytes.
tf::TensorProto Encode(const Array& array);

// The names by which a function's body refers to the outputs of `op`. A single name
// may stand for a list of outputs.
std::vector<std::string> OutputNames(const std::string& op, const tf::FunctionDefLibrary& library);
// Null if there is none.
const tf::FunctionDef* FindFunction(const tf::FunctionDefLibrary& library, const std::string& name);

}  // namespace graphfold::test
