#include <algorithm>
#include <cmath>

#include "tests/support/naive_ops.h"

namespace graphfold::test {
namespace {

Array Reshaped(Array x, const Dims& dims) {
  Require(Count(dims) == Count(x.dims), "a reshape changes the number of elements");
  x.dims = dims;
  return x;
}

Array Expanded(const Array& x, int64_t axis) {
  Dims dims = x.dims;
  dims.insert(dims.begin() + Axis(axis, x.rank() + 1), 1);
  return Reshaped(x, dims);
}

Array Window(const Array& x, const Dims& begin, const Dims& dims) {
  return Generate(x.type, dims, [&](Dims index) {
    for (size_t i = 0; i < index.size(); ++i) index[i] += begin.at(i);
    return x.At(index);
  });
}

Array Concatenated(const Arrays& parts, int64_t signed_axis) {
  const int64_t axis = Axis(signed_axis, parts.at(0).rank());
  Dims dims = parts[0].dims;
  int64_t total = 0;
  for (const Array& part : parts) {
    total += dims[axis] = part.dims.at(axis);
    Require(part.dims == dims && part.type == parts[0].type, "the parts do not fit together");
  }
  dims[axis] = total;
  return Generate(parts[0].type, dims, [&](Dims index) {
    size_t part = 0;
    while (index[axis] >= parts[part].dims[axis]) index[axis] -= parts[part++].dims[axis];
    return parts[part].At(index);
  });
}

Arrays SplitEvenly(const Array& x, int64_t axis, int64_t count) {
  Require(count > 0 && x.dims[axis] % count == 0, "the parts would be uneven");
  Dims dims = x.dims;
  dims[axis] /= count;
  Arrays parts;
  for (Dims begin(x.rank()); std::ssize(parts) < count; begin[axis] += dims[axis]) {
    parts.push_back(Window(x, begin, dims));
  }
  return parts;
}

Array Reshape(const OpCall& call) {
  Dims dims = call[1].Ints();
  if (const auto free = std::find(dims.begin(), dims.end(), -1); free != dims.end()) {
    Require(Count(dims) != 0, "a size cannot be inferred");
    *free = Count(call[0].dims) / -Count(dims);
  }
  return Reshaped(call[0], dims);
}

Array Squeeze(const OpCall& call) {
  Dims axes = call.Ints("squeeze_dims");
  for (int64_t& axis : axes) axis = Axis(axis, call[0].rank());
  Dims dims;
  for (int64_t i = 0; i < call[0].rank(); ++i) {
    const bool goes = axes.empty() ? call[0].dims[i] == 1 : std::ranges::count(axes, i) > 0;
    if (!goes) dims.push_back(call[0].dims[i]);
  }
  return Reshaped(call[0], dims);
}

Array Transpose(const OpCall& call) {
  const Dims order = call[1].Ints();
  Dims dims;
  for (const int64_t axis : order) dims.push_back(call[0].dims.at(axis));
  return Generate(call[0].type, dims, [&](const Dims& index) {
    Dims source(index.size());
    for (size_t i = 0; i < index.size(); ++i) source.at(order[i]) = index[i];
    return call[0].At(source);
  });
}

Array Slice(const OpCall& call) {
  const Dims begin = call[1].Ints();
  Dims dims = call[2].Ints();
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] == -1) dims[i] = call[0].dims.at(i) - begin.at(i);
  }
  return Window(call[0], begin, dims);
}

Array StridedSlice(const OpCall& call) {
  Require(call.Int("ellipsis_mask") == 0 && call.Int("new_axis_mask") == 0,
          "the interpreter lacks ellipses and new axes");
  const Array& x = call[0];
  Dims first(x.rank());
  Dims steps(x.rank(), 1);
  Dims dims = x.dims;
  const auto masked = [&](const char* mask, size_t i) { return (call.Int(mask) >> i & 1) != 0; };
  for (size_t i = 0; i < call[1].values.size(); ++i) {
    const int64_t size = x.dims.at(i);
    const int64_t step = steps[i] = call[3].Ints().at(i);
    Require(step != 0, "a stride is zero");
    const int64_t low = step > 0 ? 0 : -1;
    const auto place = [&](int64_t at) {
      return std::clamp(at < 0 ? at + size : at, low, size + low);
    };
    first[i] = masked("begin_mask", i) ? place(step > 0 ? 0 : size) : place(call[1].Ints()[i]);
    const int64_t end =
        masked("end_mask", i) ? (step > 0 ? size : -1) : place(call[2].Ints().at(i));
    dims[i] = 0;
    for (int64_t at = first[i]; step > 0 ? at < end : at > end; at += step) ++dims[i];
    if (masked("shrink_axis_mask", i)) {
      first[i] = Axis(call[1].Ints()[i], size);
      dims[i] = 1;
    }
  }
  Dims kept;
  for (size_t i = 0; i < dims.size(); ++i) {
    if (!masked("shrink_axis_mask", i)) kept.push_back(dims[i]);
  }
  const auto element = [&](Dims index) {
    for (size_t i = 0; i < index.size(); ++i) index[i] = first[i] + index[i] * steps[i];
    return x.At(index);
  };
  return Reshaped(Generate(x.type, dims, element), kept);
}

Array Pad(const OpCall& call) {
  const Dims padding = call[1].Ints();
  Dims dims = call[0].dims;
  for (size_t i = 0; i < dims.size(); ++i) dims[i] += padding.at(2 * i) + padding.at(2 * i + 1);
  return Generate(call[0].type, dims, [&](Dims index) {
    for (size_t i = 0; i < index.size(); ++i) {
      index[i] -= padding[2 * i];
      if (call.op == "MirrorPad") {
        const int64_t edge = call.Text("mode") == "SYMMETRIC" ? 1 : 0;
        const int64_t last = call[0].dims[i] - 1;
        if (index[i] < 0) index[i] = -index[i] - edge;
        if (index[i] > last) index[i] = 2 * last - index[i] + edge;
      }
      if (index[i] < 0 || index[i] >= call[0].dims[i]) {
        return call.op == "PadV2" ? call[2].At({}) : 0.0;
      }
    }
    return call[0].At(index);
  });
}

Array ResizeNearest(const OpCall& call) {
  const Dims& from = call[0].dims;
  const Dims to = {from.at(0), call[1].Ints().at(0), call[1].Ints().at(1), from.at(3)};
  return Generate(call[0].type, to, [&](Dims index) {
    for (const size_t i : {1, 2}) index[i] = index[i] * from[i] / to[i];
    return call[0].At(index);
  });
}

Array Tile(const OpCall& call) {
  Dims dims = call[0].dims;
  for (size_t i = 0; i < dims.size(); ++i) dims[i] *= call[1].Ints().at(i);
  return Generate(call[0].type, dims, [&](Dims index) {
    for (size_t i = 0; i < index.size(); ++i) index[i] %= call[0].dims[i];
    return call[0].At(index);
  });
}

Array Gather(const OpCall& call) {
  const int64_t axis = call.op == "Gather" ? 0 : Axis(call[2].Ints().at(0), call[0].rank());
  Dims dims = call[0].dims;
  dims.insert(dims.erase(dims.begin() + axis), call[1].dims.begin(), call[1].dims.end());
  return Generate(call[0].type, dims, [&](Dims index) {
    const auto begin = index.begin() + axis;
    const auto row = static_cast<int64_t>(call[1].At(Dims(begin, begin + call[1].rank())));
    index.insert(index.erase(begin, begin + call[1].rank()), row);
    return call[0].At(index);
  });
}

Array Range(const OpCall& call) {
  const double start = call[0].At({});
  const double step = call[2].At({});
  Require(step != 0, "the step is zero");
  const auto count = static_cast<int64_t>(std::ceil((call[1].At({}) - start) / step));
  return Generate(call[0].type, {count},
                  [&](const Dims& i) { return start + static_cast<double>(i[0]) * step; });
}

Array SpaceToBatch(const OpCall& call) {
  const Array& x = call[0];
  const Dims block = call[1].Ints();
  const Dims padding = call[2].Ints();
  Dims dims = x.dims;
  dims.at(0) *= Count(block);
  for (size_t i = 0; i < block.size(); ++i) {
    dims.at(i + 1) += padding.at(2 * i) + padding.at(2 * i + 1);
    Require(dims[i + 1] % block[i] == 0, "the block does not divide the padded size");
    dims[i + 1] /= block[i];
  }
  return Generate(x.type, dims, [&](Dims index) {
    int64_t phase = index[0] / x.dims[0];
    index[0] %= x.dims[0];
    for (size_t i = block.size(); i-- > 0; phase /= block[i]) {
      index[i + 1] = index[i + 1] * block[i] + phase % block[i] - padding[2 * i];
      if (index[i + 1] < 0 || index[i + 1] >= x.dims[i + 1]) return 0.0;
    }
    return x.At(index);
  });
}

Array BatchToSpace(const OpCall& call) {
  const Dims block = call[1].Ints();
  const Dims crops = call[2].Ints();
  Dims dims = call[0].dims;
  Require(dims.at(0) % Count(block) == 0, "the block does not divide the batch");
  dims[0] /= Count(block);
  for (size_t i = 0; i < block.size(); ++i) {
    dims[i + 1] = dims.at(i + 1) * block[i] - crops.at(2 * i) - crops.at(2 * i + 1);
  }
  return Generate(call[0].type, dims, [&](Dims index) {
    int64_t phase = 0;
    for (size_t i = 0; i < block.size(); ++i) {
      const int64_t uncropped = index[i + 1] + crops[2 * i];
      phase = phase * block[i] + uncropped % block[i];
      index[i + 1] = uncropped / block[i];
    }
    index[0] += phase * dims[0];
    return call[0].At(index);
  });
}

// For channels that come last.
Array DepthToSpace(const OpCall& call) {
  const int64_t block = call.Int("block_size");
  const Dims& from = call[0].dims;
  const Dims to = {from.at(0), from.at(1) * block, from.at(2) * block,
                   from.at(3) / (block * block)};
  return Generate(call[0].type, to, [&](const Dims& i) {
    const int64_t pixel = i[1] % block * block + i[2] % block;
    return call[0].At({i[0], i[1] / block, i[2] / block, pixel * to[3] + i[3]});
  });
}

Array Measure(const OpCall& call) {
  const Dims& dims = call[0].dims;
  const auto type = static_cast<Type>(call.Int("out_type", kI32));
  if (call.op == "Shape") return {type, {call[0].rank()}, {dims.begin(), dims.end()}};
  return {type, {}, {static_cast<double>(call.op == "Rank" ? call[0].rank() : Count(dims))}};
}

Array Pack(const OpCall& call) {
  Arrays parts;
  for (const Array& input : call.inputs) parts.push_back(Expanded(input, call.Int("axis")));
  return Concatenated(parts, call.Int("axis"));
}

Arrays Unpack(const OpCall& call) {
  const int64_t axis = Axis(call.Int("axis"), call[0].rank());
  Arrays parts = SplitEvenly(call[0], axis, call[0].dims[axis]);
  for (Array& part : parts) part.dims.erase(part.dims.begin() + axis);
  return parts;
}

constexpr std::pair<const char*, Array (*)(const OpCall&)> kSingleOutputOps[] = {
    {"Reshape", Reshape},
    {"Squeeze", Squeeze},
    {"Transpose", Transpose},
    {"Slice", Slice},
    {"StridedSlice", StridedSlice},
    {"Pad", Pad},
    {"PadV2", Pad},
    {"MirrorPad", Pad},
    {"ResizeNearestNeighbor", ResizeNearest},
    {"Tile", Tile},
    {"Gather", Gather},
    {"GatherV2", Gather},
    {"DepthToSpace", DepthToSpace},
    {"Range", Range},
    {"SpaceToBatchND", SpaceToBatch},
    {"BatchToSpaceND", BatchToSpace},
    {"Shape", Measure},
    {"Size", Measure},
    {"Rank", Measure},
    {"Pack", Pack},
    {"ExpandDims", [](const OpCall& call) { return Expanded(call[0], call[1].Ints().at(0)); }},
    {"Concat",
     [](const OpCall& call) {
       return Concatenated({call.inputs.begin() + 1, call.inputs.end()}, call[0].Ints().at(0));
     }},
    {"ConcatV2",
     [](const OpCall& call) {
       const Dims axis = call.inputs.back().Ints();
       return Concatenated({call.inputs.begin(), call.inputs.end() - 1}, axis.at(0));
     }},
    {"Fill",
     [](const OpCall& call) {
       return Generate(call[1].type, call[0].Ints(), [&](const Dims&) { return call[1].At({}); });
     }},
    {"BroadcastTo",
     [](const OpCall& call) {
       return Generate(call[0].type, call[1].Ints(),
                       [&](const Dims& index) { return BroadcastAt(call[0], index); });
     }},
};

}  // namespace

void AddShapeOps(OpTable& table) {
  for (const auto& [op, function] : kSingleOutputOps) {
    table[op] = [f = function](const OpCall& call) { return Arrays{f(call)}; };
  }
  table["Unpack"] = Unpack;
  table["Split"] = [](const OpCall& call) {
    return SplitEvenly(call[1], Axis(call[0].Ints().at(0), call[1].rank()), call.Int("num_split"));
  };
}

}  // namespace graphfold::test
