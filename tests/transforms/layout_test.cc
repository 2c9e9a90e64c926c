// Each rule of simplify_layout, and its near misses.

#include "absl/strings/substitute.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

PassRun Layout(const std::string& graph, const std::string& shape = "[?,4,4,2]") {
  return RunPasses("simplify_layout", "x = Placeholder() f32" + shape + ";" + graph);
}

TEST(SimplifyLayout, RemovesWhatRearrangesNothing) {
  EXPECT_THAT(Layout(R"(a = Pad(x, i32[4,2]{0}); b = Tile(a, [1,1,1,1]); c = Reshape(b, [-1,4,4,2])
                        d = Slice(c, [0,0,0,0], [-1,4,-1,2]); e = Transpose(d, [0,1,2,3])
                        fetch y = Tanh(e))"),
              Becomes("y = Tanh(x)"));
}

TEST(SimplifyLayout, KeepsWhatOnlyKeepsTheShape) {
  EXPECT_THAT(Layout("fetch y = Transpose(x, [0,2,1,3])"), IsUnchanged());
  EXPECT_THAT(Layout("fetch y = StridedSlice(x, [0,0], [0,0], [1,-1]) begin_mask=3 end_mask=3"),
              IsUnchanged());
}

TEST(SimplifyLayout, JoinsReshapesUnlessTheFirstIsNeeded) {
  EXPECT_THAT(Layout("a = ExpandDims(x, 1); b = Reshape(a, [-1,8]); fetch y = Reshape(b, [-1,2])"),
              Becomes("y = Reshape(x, [-1,2])"));
  EXPECT_THAT(Layout("fetch b = Reshape(x, [-1,8]); fetch y = Reshape(b, [-1,2])"), IsUnchanged());
}

TEST(SimplifyLayout, WritesOneUnknownSizeAsMinusOne) {
  const std::string batch = "shape = Shape(x); n = Slice(shape, [0], [1]); ";
  EXPECT_THAT(Layout(batch + "s = ConcatV2(n, [16,2], 0); fetch y = Reshape(x, s)"),
              Becomes("y = Reshape(x, [-1,16,2])"));
  EXPECT_THAT(Layout(batch + "s = ConcatV2(n, n, [-1], 0); fetch y = Reshape(x, s)"),
              IsUnchanged());
}

TEST(SimplifyLayout, JoinsTransposes) {
  EXPECT_THAT(Layout("a = Transpose(x, [0,3,1,2]); fetch y = Transpose(a, [0,1,3,2])"),
              Becomes("y = Transpose(x, [0,3,2,1])"));
  EXPECT_THAT(Layout("a = Transpose(x, [0,3,1,2]); b = Transpose(a, [0,2,3,1]); fetch y = Tanh(b)"),
              Becomes("y = Tanh(x)"));
}

TEST(SimplifyLayout, MergesAPadThatAddsWhatSameWould) {
  EXPECT_THAT(Layout(R"(p = Pad(x, [[0,0],[0,1],[0,1],[0,0]])
                        fetch y = Conv2D(p, rand[3,3,2,2]) strides=[1,2,2,1])"),
              Becomes("y = Conv2D(x, _) padding=SAME"));
  const std::string pad = "p = Pad(x, [[0,0],[1,1],[1,1],[0,0]]); fetch y = ";
  for (const char* reader : {"Conv2D(p, rand[3,3,2,2]) strides=[1,2,2,1]",
                             "Conv2D(p, rand[2,2,2,2])", "MaxPool(p) ksize=[1,3,3,1]"}) {
    EXPECT_THAT(Layout(pad + reader), IsUnchanged()) << reader;
  }
}

TEST(SimplifyLayout, RemovesAReshapeThatOnlyElementwiseOpsSee) {
  const std::string start =
      "r = Reshape(x, [-1,16,2]); s = Sigmoid(r); m = Mul(r, s); fetch y = Reshape(b, [-1]); b = ";
  EXPECT_THAT(Layout(start + "BiasAdd(m, rand[2])"), HasNodes("s = Sigmoid(x); m = Mul(x, s)"));
  for (const char* rest : {"Mul(m, rand[16,1])", "Softmax(m)", "Neg(m); fetch z = Shape(s)"})
    EXPECT_THAT(Layout(start + rest), IsUnchanged()) << rest;
}

TEST(SimplifyLayout, MeasuresASizeWhereItFirstOccurs) {
  const std::string size =
      "; s = Shape(t); fetch y = StridedSlice(s, [1], [2], [1]) shrink_axis_mask=1";
  EXPECT_THAT(Layout("t = ExpandDims(x, 0)" + size),
              Becomes("$s = Shape(x); y = StridedSlice($s, [0], [1], [1])"));
  EXPECT_THAT(Layout("t = Reshape(x, [2,-1])" + size), IsUnchanged());
}

constexpr char kTensordot[] = R"(
    s = Shape(x); a = Slice(s, [0], [1]); b = Slice(s, [1], [1]); sizes = ConcatV2($0, [5], 0)
    rows = Reshape(x, [-1,3]); product = MatMul(rows, rand[5,3]) transpose_b=true
    biased = BiasAdd(product, rand[5]); fetch y = Reshape(biased, sizes))";

TEST(SimplifyLayout, SpellsATensordotAsOneProduct) {
  for (const char* shape : {"[?,?,3]", "[1,4,3]", "[2,64,3]"}) {
    EXPECT_THAT(Layout(absl::Substitute(kTensordot, "a, b"), shape),
                Becomes("product = BatchMatMulV2(x, _) adj_y=true; y = BiasAdd(product, _)"));
  }
}

TEST(SimplifyLayout, KeepsAMatMulWhoseRowsAreRearrangedOrFewToAMatrix) {
  EXPECT_THAT(Layout(absl::Substitute(kTensordot, "b, a"), "[?,?,3]"), HasNoOps({"BatchMatMulV2"}));
  EXPECT_THAT(Layout(absl::Substitute(kTensordot, "a, b"), "[?,4,3]"), HasNoOps({"BatchMatMulV2"}));
}

TEST(SimplifyLayout, RowsWaitForWhatTheReshapeThatJoinedHeadsDid) {
  EXPECT_THAT(Layout(R"(first = CustomOp(x); joined = Reshape(x, [-1,4,8], ^first)
                        fetch y = BatchMatMulV2(joined, rand[8,8]))"),
              HasNodes("y/rows = Reshape(x, _, ^first); y/flat = MatMul(y/rows, _)"));
}

constexpr char kFeedForward[] = R"(
    up = BatchMatMulV2(x, rand[3,5]); $0 hidden = $1
    down = BatchMatMulV2(hidden, rand[$2,5]) adj_y=true; fetch y = BiasAdd(down, rand[$2]))";

TEST(SimplifyLayout, RunsAFeedForwardBlockOnOneMatrix) {
  EXPECT_THAT(Layout(absl::Substitute(kFeedForward, "", "Mul(up, up)", 3), "[?,?,3]"),
              HasNoOps({"BatchMatMulV2"}));
}

TEST(SimplifyLayout, KeepsTheShapeOfLayersThatAreNoFeedForwardBlock) {
  EXPECT_THAT(Layout(absl::Substitute(kFeedForward, "", "Tanh(up)", 2), "[?,4,3]"), IsUnchanged());
  EXPECT_THAT(Layout(absl::Substitute(kFeedForward, "fetch", "Tanh(up)", 3), "[?,4,3]"),
              IsUnchanged());
  EXPECT_THAT(Layout(absl::Substitute(kFeedForward, "", "Mul(up, rand[4,5])", 3), "[?,4,3]"),
              IsUnchanged());
}

TEST(SimplifyLayout, RunsALayerThatSplitsHeadsOnOneMatrix) {
  constexpr char kSplit[] = R"(
      p = BatchMatMulV2(x, rand[3,6]); $0 q = BiasAdd(p, rand[6]); fetch y = Reshape(q, $1))";
  EXPECT_THAT(Layout(absl::Substitute(kSplit, "", "[-1,4,2,3]"), "[?,4,3]"),
              HasNoOps({"BatchMatMulV2"}));
  EXPECT_THAT(Layout(absl::Substitute(kSplit, "fetch", "[-1,4,2,3]"), "[?,4,3]"), IsUnchanged());
  EXPECT_THAT(Layout(absl::Substitute(kSplit, "", "[-1,8,3]"), "[?,4,3]"), IsUnchanged());
}

TEST(SimplifyLayout, RunsASquareLayerThatJoinsHeadsOnOneMatrix) {
  constexpr char kJoin[] = R"(
      $0 r = Reshape(x, [-1,4,6]); p = BatchMatMulV2(r, rand[6,$1]); fetch y = BiasAdd(p, rand[$1]))";
  EXPECT_THAT(Layout(absl::Substitute(kJoin, "", 6), "[?,4,2,3]"), HasNoOps({"BatchMatMulV2"}));
  EXPECT_THAT(Layout(absl::Substitute(kJoin, "fetch", 6), "[?,4,2,3]"), IsUnchanged());
  EXPECT_THAT(Layout(absl::Substitute(kJoin, "", 5), "[?,4,2,3]"), IsUnchanged());
}

TEST(SimplifyLayout, SpellsRepeatsButNotTilesAsAResize) {
  constexpr char kRepeats[] = R"(
      a = ExpandDims(x, $0); b = Tile(a, $1); c = Reshape(b, [-1,12,4,2])
      d = ExpandDims(c, 3); e = Tile(d, [1,1,1,2,1]); fetch y = Reshape(e, [-1,12,8,2]))";
  EXPECT_THAT(Layout(absl::Substitute(kRepeats, 2, "[1,1,3,1,1]")), HasNoOps({"Tile", "Reshape"}));
  EXPECT_THAT(Layout(absl::Substitute(kRepeats, 1, "[1,3,1,1,1]")), IsUnchanged());
}

TEST(SimplifyLayout, SpellsATransposeOfOnesAsAReshape) {
  EXPECT_THAT(Layout("fetch y = Transpose(x, [0,3,1,2])", "[?,1,1,2]"),
              Becomes("y = Reshape(x, [-1,2,1,1])"));
  EXPECT_THAT(Layout("fetch y = Transpose(x, [0,3,1,2])", "[?,1,2,2]"), IsUnchanged());
}

TEST(SimplifyLayout, MergesASwapOfTheLastTwoAxesIntoAProduct) {
  EXPECT_THAT(Layout("t = Transpose(x, [0,1,3,2]); fetch y = BatchMatMulV2(x, t)"),
              Becomes("y = BatchMatMulV2(x, x) adj_y=true"));
  EXPECT_THAT(Layout("t = Transpose(x, [0,2,3,1]); fetch y = BatchMatMulV2(x, t)"), IsUnchanged());
}

PassRun ChannelsFirst(const std::string& nodes) {
  return Layout("t = Transpose(x, [0,3,1,2]);" + nodes + "; fetch y = Transpose(last, [0,2,3,1])",
                "[?,3,4,2]");
}

TEST(SimplifyLayout, CancelsTransposesAroundOpsThatDoNotMindTheLayout) {
  for (const char* nodes : {
           "a = Mul(t, rand[2,1,1]); b = Relu(a); last = AddV2(b, t)",
           "last = Sub(t, rand[4])",
           "last = Pad(t, [[0,0],[0,0],[1,2],[0,3]])",
           "last = Slice(t, [0,1,0,2], [-1,1,2,2])",
           "last = MaxPool(t) data_format=NCHW ksize=[1,1,2,3] strides=[1,1,1,2]",
           "last = BiasAdd(t, rand[2]) data_format=NCHW",
           "m = Mean(t, [2,-1]) keep_dims=true; last = Mul(t, m)",
           "s = Split(1, t) num_split=2; last = ConcatV2(s:1, s, -1)",
           "last = Tanh(t); fetch sizes = Shape(last); fetch pooled = Max(last, [2,3])",
       }) {
    EXPECT_THAT(ChannelsFirst(nodes), HasNoOps({"Transpose"})) << nodes;
  }
  EXPECT_THAT(ChannelsFirst("last = Mul(t, rand[2,3,1])"), HasNodes("last = Mul(x, _)"));
}

TEST(SimplifyLayout, KeepsTransposesThatWouldNotBecomeFewer) {
  for (const char* nodes :
       {"last = Softmax(t)", "fetch last = Tanh(t)", "feed last = Tanh(t)",
        "z = Placeholder() f32[2,2,3,4]; last = Mul(t, z); fetch other = Softmax(last)",
        "z = Placeholder() f32[4]; last = Mul(t, z)"}) {
    EXPECT_THAT(ChannelsFirst(nodes), IsUnchanged()) << nodes;
  }
  EXPECT_THAT(Layout("t = Transpose(x, [0,3,1,2]); fetch y = Mean(t, [2])"), IsUnchanged());
}

PassRun Row(const std::string& nodes, int index = 0) {
  return Layout(absl::Substitute("$0; fetch y = StridedSlice(last, [0,$1], [0,$2], [1,1]) "
                                 "begin_mask=1 end_mask=1 shrink_axis_mask=2",
                                 nodes, index, index + 1),
                "[?,?,3] sample=f32[2,4,3]{rand}");
}

TEST(SimplifyLayout, HoistsASliceThroughOpsThatWorkRowByRow) {
  for (const int index : {0, 2, -1}) {
    EXPECT_THAT(
        Row(R"(p = BatchMatMulV2(x, rand[3,3]); sum = AddV2(p, x); m = Mean(sum, [2]) keep_dims=true
                       c = Sub(sum, m); s = Mul(c, rand[1,1,3]); last = Softmax(s))",
            index),
        HasNodes("$row = StridedSlice(x, _, _, _); p = MatMul($row, _); y = Softmax(s)"));
  }
}

TEST(SimplifyLayout, KeepsASliceBehindOpsThatMixRowsOrServeOthers) {
  for (const char* nodes :
       {"last = Mean(x, [1]) keep_dims=true", "last = BatchMatMulV2(x, x) adj_y=true",
        "last = Tanh(x); fetch z = Neg(last)", "fetch last = Tanh(x)"}) {
    EXPECT_THAT(Row(nodes), IsUnchanged()) << nodes;
  }
  // Its one row may be broadcast, and so has no row 2.
  EXPECT_THAT(Row("z = Placeholder() f32[?,?,3] sample=f32[2,1,3]{rand}; p = BatchMatMulV2(x, "
                  "rand[3,3]); last = AddV2(p, z)",
                  2),
              IsUnchanged());
}

// Attention of two heads over x, which has four rows. Its result is `last`.
PassRun RowOfAttention(int index, const std::string& more = "") {
  return Layout(absl::Substitute(R"(
      q = BatchMatMulV2(x, rand[6,6]); b = BiasAdd(q, rand[6]); split = Reshape(b, [-1,4,2,3])
      queries = Transpose(split, [0,2,1,3])
      parts = Reshape(x, [-1,4,2,3]); keys = Transpose(parts, [0,2,1,3])
      scores = BatchMatMulV2(queries, keys) adj_y=true; masked = AddV2(scores, rand[4,4])
      shares = Softmax(masked); mixed = BatchMatMulV2(shares, keys)
      heads = Transpose(mixed, [0,2,1,3]); last = Reshape(heads, [-1,4,6]); $2
      fetch y = StridedSlice(last, [0,$0], [0,$1], [1,1]) begin_mask=1 end_mask=1 shrink_axis_mask=2)",
                                 index, index + 1, more),
                "[?,4,6]");
}

TEST(SimplifyLayout, ComputesOneQueryForOneRowOfAttention) {
  for (const int index : {0, 2, -1, -3}) {
    EXPECT_THAT(RowOfAttention(index),
                HasNodes("$row = StridedSlice(x, _, _, _); $rows = Reshape($row, _); "
                         "q = MatMul($rows, _); y = Reshape(_, [-1,6])"))
        << index;
  }
}

TEST(SimplifyLayout, ComputesEveryQueryIfAnotherNodeReadsTheScores) {
  EXPECT_THAT(RowOfAttention(0, "fetch z = Neg(shares)"),
              HasNodes("$rows = Reshape(x, _); q = MatMul($rows, _); "
                       "$row = StridedSlice(shares, _, _, _); $mix = BatchMatMulV2($row, keys); "
                       "y = Reshape($mix, _)"));
}

// The first row of heads that were masked, and joined to the batch size of `measured`.
PassRun RowUnderMask(int batch, const std::string& measured) {
  return Layout(absl::Substitute(R"(
      mask = Placeholder() f32[?,1,1,3] sample=f32[2,1,1,3]{rand}
      other = Placeholder() f32[?] sample=f32[1]{rand}
      masked = AddV2(x, mask); mixed = BatchMatMulV2(masked, x) adj_y=true
      heads = Transpose(mixed, [0,2,1,3]); shape = Shape($0)
      batch = StridedSlice(shape, [0], [1], [1]) shrink_axis_mask=1; sizes = Pack(batch, -1, 8)
      last = Reshape(heads, sizes); fetch y = GatherV2(last, 0, 1))",
                                 measured),
                absl::Substitute("[?,2,4,3] sample=f32[$0,2,4,3]{rand}", batch));
}

TEST(SimplifyLayout, ComputesOneQueryEvenIfAMaskMayBroadcastTheBatch) {
  for (const int batch : {1, 2}) {
    EXPECT_THAT(RowUnderMask(batch, "x"),
                HasNodes("$row = StridedSlice(x, _, _, _); masked = AddV2($row, mask)"));
  }
  EXPECT_THAT(RowUnderMask(2, "other"), IsUnchanged());
}

TEST(SimplifyLayout, KeepsARowBehindAReshapeThatMixesRowsOrFollowsNoProduct) {
  for (const char* nodes : {"p = BatchMatMulV2(x, x) adj_y=true; last = Reshape(p, [-1,2,8])",
                            "p = Tanh(x); last = Reshape(p, [-1,4,2,3])"}) {
    EXPECT_THAT(Layout(absl::StrCat(nodes, "; fetch y = GatherV2(last, 1, 1)"), "[?,4,6]"),
                IsUnchanged())
        << nodes;
  }
}

TEST(SimplifyLayout, PoolsBeforeAConvolutionOfOnePixel) {
  EXPECT_THAT(Layout(R"(c = Conv2D(x, rand[1,1,2,3]); b = BiasAdd(c, rand[3])
                        fetch y = Mean(b, [1,2]) keep_dims=true)",
                     "[?,?,?,2] sample=f32[2,3,5,2]{rand}"),
              Becomes("$m = Mean(x, [1,2]); c = Conv2D($m, _); y = BiasAdd(c, _)"));
}

TEST(SimplifyLayout, PoolsTheWindowsOfAConvolutionThatTilesItsImage) {
  EXPECT_THAT(Layout("c = Conv2D(x, rand[2,3,2,3]) strides=[1,2,3,1]; fetch y = Mean(c, [2,1])",
                     "[?,4,9,2]"),
              HasNodes("$window = Reshape(_, [-1,2,3,2]); c = Conv2D($window, _); y = Mean(c, _)"));
}

TEST(SimplifyLayout, PoolsAfterAnyOtherConvolution) {
  for (const char* graph : {
           "c = Conv2D(x, rand[2,2,2,3]); fetch y = Mean(c, [1,2])",
           "c = Conv2D(x, rand[1,1,2,3]) strides=[1,2,2,1]; fetch y = Mean(c, [1,2])",
           "c = Conv2D(x, rand[3,3,2,3]) strides=[1,3,3,1] padding=SAME; fetch y = Mean(c, [1,2])",
           "c = Conv2D(x, rand[1,1,2,3]); fetch y = Mean(c, [1])",
           "c = Conv2D(x, rand[1,1,2,3]); r = Relu(c); fetch y = Mean(r, [1,2])",
           "fetch c = Conv2D(x, rand[1,1,2,3]); fetch y = Mean(c, [1,2])",
       }) {
    EXPECT_THAT(Layout(graph), IsUnchanged()) << graph;
  }
}

// `e` holds vectors of 4 from a table of this many rows.
PassRun Embedded(const std::string& nodes, int vocabulary = 3) {
  return RunPasses("simplify_layout",
                   absl::Substitute("ids = Placeholder() i32[?,2] sample=i32[2,2]{2,0,1,2}; "
                                    "e = GatherV2(rand[$0,4], ids, 0); $1",
                                    vocabulary, nodes));
}

TEST(SimplifyLayout, FoldsALayerIntoASmallEmbedding) {
  EXPECT_THAT(Embedded(R"(m = Mean(e, [2]) keep_dims=true; d = Sub(e, m); n = Mul(d, rand[1,1,4])
                          p = BatchMatMulV2(n, rand[5,4]) adj_y=true; fetch y = BiasAdd(p, rand[5]))"),
              Becomes("y = GatherV2(f32[3,5], ids, 0)"));
  EXPECT_THAT(Embedded(R"(t = Tanh(e); p = Einsum(t, rand[4,2,3]) equation="abc,cde->abde"
                          fetch y = AddV2(p, rand[2,3]); fetch z = Neg(t))"),
              HasNodes("y = GatherV2(f32[3,2,3], ids, 0); z = Neg(t)"));
}

TEST(SimplifyLayout, LeavesASumThatVariesWithThePositionAfterTheLookup) {
  EXPECT_THAT(Embedded("p = BatchMatMulV2(e, rand[4,5]); fetch y = AddV2(p, rand[2,5])"),
              Becomes("p = GatherV2(f32[3,5], ids, 0); y = AddV2(p, _)"));
}

TEST(SimplifyLayout, KeepsALayerThatReadsMoreThanOneIdOrWouldGrow) {
  for (const char* nodes : {
           "n = AddV2(e, rand[2,4]); fetch y = BatchMatMulV2(n, rand[4,5])",
           "m = Mean(e, [1]) keep_dims=true; n = Sub(e, m); fetch y = BatchMatMulV2(n, rand[4,5])",
           "f = Gather(rand[3,4], ids); n = Mul(e, f); fetch y = BatchMatMulV2(n, rand[4,5])",
           "w = rand[4,5]; fetch y = BatchMatMulV2(e, w); fetch z = BatchMatMulV2(e, w)",
           "fetch y = BatchMatMulV2(e, rand[2,5]) adj_x=true",
       }) {
    EXPECT_THAT(Embedded(nodes), IsUnchanged()) << nodes;
  }
  EXPECT_THAT(Embedded("fetch y = BatchMatMulV2(e, rand[4,5])", 5), IsUnchanged());
}

TEST(SimplifyLayout, LeavesWhatTensorFlowWouldRefuseOrRunAtAnotherTime) {
  for (const char* graph : {
           "v = VarHandleOp() f32[?,3]; r = ReadVariableOp(v); s = Shape(r); fetch y = "
           "StridedSlice(s, [0], [1], [1]) shrink_axis_mask=1",
           "v = VariableV2() f32[2,3]; t = Transpose(v, [1,0]); a = Assign(v, rand[2,3], ^t); "
           "fetch y = Transpose(t, [1,0], ^a)",
           "p = Placeholder() bool[]; s = Switch(p, p); pivot = Identity(s:1); t = Tanh(x); fetch "
           "y = StridedSlice(t, [2], [3], [1], ^pivot) shrink_axis_mask=1",
           "z = Placeholder() f32[1]; r = Reshape(z, i32[0]{}); a = AddN(r, 1.0); fetch y = "
           "Reshape(a, [1,1])",
           "z = Placeholder() f32[2,2,2,2,2,2]; t = Transpose(z, [0,2,4,1,3,5]); m = Mul(t, "
           "rand[2,2,2]); fetch y = Transpose(m, [0,3,1,4,2,5])",
       }) {
    EXPECT_THAT(Layout(graph), IsUnchanged()) << graph;
  }
}

}  // namespace
}  // namespace graphfold
