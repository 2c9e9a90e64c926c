#pragma once

#include "graphfold/tf/graph.pb.h"
#include "passes/ir/attr.h"

namespace graphfold {

inline tf::TensorShapeProto ShapeProto(const PartialShape& shape) {
  tf::TensorShapeProto proto;
  proto.set_unknown_rank(!shape);
  for (const int64_t size : shape.value_or(Shape())) proto.add_dim()->set_size(size);
  return proto;
}

inline PartialShape ShapeFromProto(const tf::TensorShapeProto& proto) {
  if (proto.unknown_rank()) return std::nullopt;
  Shape shape;
  for (const tf::TensorShapeProto::Dim& dim : proto.dim()) shape.push_back(dim.size());
  return shape;
}

}  // namespace graphfold
