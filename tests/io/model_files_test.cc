#include "passes/io/model_files.h"

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace graphfold {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class SavedModelFolder : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root_.data()), nullptr); }
  void TearDown() override { fs::remove_all(root_); }

  // Writes a SavedModel that has the part `name` to the folder "out".
  std::string FaultOfWriting(const std::string& name) const {
    ModelRopes model{.format = v1::SAVED_MODEL};
    for (const std::string& part : {std::string("saved_model.pb"), name}) {
      model.parts.push_back({part, Rope(SharedBytes(std::string("bytes")))});
    }
    return std::string(WriteModelFiles(model, root_ + "/out").message());
  }

  std::string root_ = testing::TempDir() + "graphfold-XXXXXX";
};

TEST_F(SavedModelFolder, NoPartNameLeadsOutOfIt) {
  for (const std::string& name : std::vector<std::string>{
           "../../x", "assets/../../../x", root_ + "/x", "", ".", "a//b", std::string("a\0b", 3)}) {
    EXPECT_THAT(FaultOfWriting(name), HasSubstr("not a path inside the folder"));
    EXPECT_TRUE(fs::is_empty(root_)) << name;
  }
}

TEST_F(SavedModelFolder, IsReplacedWholeOrNotAtAll) {
  ASSERT_EQ(FaultOfWriting("fingerprint.pb"), "");
  EXPECT_THAT(FaultOfWriting("saved_model.pb"), HasSubstr("cannot be opened"));
  EXPECT_TRUE(fs::exists(root_ + "/out/fingerprint.pb"));
  ASSERT_EQ(FaultOfWriting("assets/new"), "");
  EXPECT_FALSE(fs::exists(root_ + "/out/fingerprint.pb"));
  EXPECT_TRUE(fs::exists(root_ + "/out/assets/new"));
}

TEST_F(SavedModelFolder, NeverReplacesOtherFiles) {
  for (const std::string name : {"notes.txt", "assets/a/b/c", "assets.extra/warmup", "debug/notes",
                                 "variables/variables.data-00000-of-00001.bak"}) {
    ASSERT_EQ(FaultOfWriting(name), "");
    EXPECT_THAT(FaultOfWriting("assets/new"), HasSubstr("'" + name + "', which is no part"));
    EXPECT_TRUE(fs::exists(root_ + "/out/" + name));
    fs::remove_all(root_ + "/out");
  }
}

TEST_F(SavedModelFolder, ReplacesAnUnlistedFileOnlyWithTheSameBytes) {
  ASSERT_EQ(FaultOfWriting("assets.extra/warmup"), "");
  EXPECT_EQ(FaultOfWriting("assets.extra/warmup"), "");
  std::ofstream(root_ + "/out/assets.extra/warmup") << "BYTES";
  EXPECT_THAT(FaultOfWriting("assets.extra/warmup"), HasSubstr("differs from the model's"));
}

TEST_F(SavedModelFolder, ACancelledWriteLeavesNothing) {
  const Rope bytes(SharedBytes(std::string("bytes")));
  const ModelRopes model{.format = v1::SAVED_MODEL, .parts = {{"saved_model.pb", bytes}}};
  const Cancellation cancellation;
  cancellation.Cancel();
  EXPECT_TRUE(absl::IsCancelled(WriteModelFiles(model, root_ + "/out", cancellation)));
  EXPECT_TRUE(absl::IsCancelled(WriteWholeFile(bytes, root_ + "/file", cancellation)));
  EXPECT_TRUE(fs::is_empty(root_));
}

}  // namespace
}  // namespace graphfold
