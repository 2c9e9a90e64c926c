#include <gmock/gmock.h>

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "graphfold/v1/service.pb.h"
#include "protos/transport/chunks.h"
#include "server/address.h"

namespace graphfold {
namespace {

using ::testing::HasSubstr;

constexpr int kField = v1::OptimizeRequest::kChunkFieldNumber;

// Byte i is i % 251, so that a misplaced chunk shows.
class Pattern : public LazyBytes {
 public:
  explicit Pattern(size_t size) : size_(size) {}
  size_t size() const override { return size_; }
  void CopyTo(size_t offset, size_t size, char* out) const override {
    for (size_t i = 0; i < size; ++i) out[i] = static_cast<char>((offset + i) % 251);
  }

 private:
  size_t size_;
};

ModelRopes MixedModel() {
  Rope mixed;
  mixed.AppendCopy("head");
  mixed.Append(SharedBytes(std::string(2 * kChunkSize + 7, 's')));
  mixed.Append(std::make_shared<Pattern>(3 * kChunkSize + 1));
  return {v1::SAVED_MODEL,
          {{"empty", Rope()},
           {"mixed", mixed},
           {"exact", Rope(SharedBytes(std::string(kChunkSize, 'e')))},
           {"last", Rope()}}};
}

ChunkReader ReaderInto(std::string& bytes) {
  return {bytes.size(), kField, [&bytes](size_t offset, const SharedBytes& piece) {
            piece.view().copy(&bytes[offset], piece.size());
          }};
}

// Each byte is a slice of its own, as the network may cut a message anywhere.
absl::Status Add(ChunkReader& reader, const std::string& serialized) {
  std::vector<grpc::Slice> slices;
  for (const char& byte : serialized) slices.emplace_back(&byte, 1);
  grpc::ByteBuffer bytes(slices.data(), slices.size());
  return reader.Add<v1::OptimizeRequest>(bytes);
}

std::string Chunk(const std::string& bytes) {
  v1::OptimizeRequest request;
  request.set_chunk(bytes);
  return request.SerializeAsString();
}

TEST(Chunks, AreMessagesThatProtobufReads) {
  const ModelRopes model = MixedModel();
  std::string received;
  for (ChunkWriter writer(model, kField); !writer.done();) {
    grpc::ByteBuffer bytes = writer.Next();
    v1::OptimizeRequest request;
    ASSERT_TRUE(FromByteBuffer(bytes, request).ok());
    received += request.chunk();
  }
  EXPECT_TRUE(received == model.parts[1].bytes.Flatten() + model.parts[2].bytes.Flatten());
}

TEST(Chunks, CarryEveryPart) {
  const ModelRopes model = MixedModel();
  std::string bytes(model.size(), '?');
  ChunkReader reader = ReaderInto(bytes);
  for (ChunkWriter writer(model, kField); !writer.done();) {
    grpc::ByteBuffer chunk = writer.Next();
    ASSERT_TRUE(reader.Add<v1::OptimizeRequest>(chunk).ok());
  }
  EXPECT_TRUE(reader.CheckComplete().ok());
  const SharedBytes whole(bytes);
  const std::deque pieces = {whole.Slice(0, 3), SharedBytes(), whole.Slice(3, bytes.size() - 10),
                             whole.Slice(bytes.size() - 7, 7)};
  for (const ModelRopes& received :
       {AsRopes(SplitIntoParts(HeaderOf(model), whole)), SplitIntoParts(HeaderOf(model), pieces)}) {
    ASSERT_EQ(received.parts.size(), model.parts.size());
    for (size_t i = 0; i < model.parts.size(); ++i) {
      EXPECT_EQ(received.parts[i].name, model.parts[i].name);
      EXPECT_TRUE(received.parts[i].bytes.Flatten() == model.parts[i].bytes.Flatten()) << i;
    }
  }
}

TEST(Chunks, MeanWhatTheyDoToProtobufHoweverTheyAreEncoded) {
  std::string bytes = "????";
  ChunkReader reader = ReaderInto(bytes);
  EXPECT_TRUE(Add(reader, Chunk("replaced") + Chunk("ab")).ok());
  EXPECT_TRUE(Add(reader, Chunk("cd") + "\x78\x01").ok());  // With an unknown field.
  EXPECT_TRUE(Add(reader, Chunk("")).ok());
  EXPECT_EQ(bytes, "abcd");
}

TEST(Chunks, MustAddUpToTheDeclaredSize) {
  std::string bytes = "????";
  ChunkReader reader = ReaderInto(bytes);
  EXPECT_THAT(Add(reader, Chunk("12345")).ToString(), HasSubstr("more bytes came than the 4"));
  EXPECT_THAT(Add(reader, Chunk("123").substr(0, 4)).ToString(), HasSubstr("not a valid"));
  EXPECT_THAT(Add(reader, "").ToString(), HasSubstr("expected a chunk"));
  EXPECT_TRUE(Add(reader, Chunk("123")).ok());
  EXPECT_THAT(reader.CheckComplete().ToString(), HasSubstr("only 3 bytes came"));
}

TEST(Chunks, DeclaredSizesDoNotWrapAround) {
  v1::ModelHeader header;
  header.add_parts()->set_size(UINT64_MAX);
  header.add_parts()->set_size(2);
  EXPECT_EQ(DeclaredSize(header), SIZE_MAX);
}

TEST(Address, KnowsLoopback) {
  for (const char* text : {"127.0.0.1:0", "127.8.0.1:1", " LocalHost:80 ", "[::1]:65535"}) {
    EXPECT_TRUE(server::Address::Parse(text)->IsLoopback()) << text;
  }
  for (const char* text : {"0.0.0.0:0", "[::]:0", "10.0.0.127:0", "127.0.0.1.example:0"}) {
    EXPECT_FALSE(server::Address::Parse(text)->IsLoopback()) << text;
  }
}

TEST(Address, NeedsAHostAndAPort) {
  for (const char* text : {"", "8710", ":8710", "a:", "a:65536", "a:-1", "::1:80", "http://a:80"}) {
    EXPECT_FALSE(server::Address::Parse(text).ok()) << text;
  }
}

}  // namespace
}  // namespace graphfold
