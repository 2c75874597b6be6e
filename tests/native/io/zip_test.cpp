#include "treadle/zip.h"

#include <unistd.h>

#include "support.h"
#include "treadle/error.h"

namespace treadle {
namespace {

TEST(Zip, MembersAreReadAsTheyWereSavedAndOnlyAtTheirSize) {
  const std::string path = testing::TempDir() + "zip_" + std::to_string(getpid());
  const Array matrix = Array::from(std::vector<std::uint8_t>{0, 1, 2, 3, 4, 5}, Shape{2, 3});
  save_zip(path, {{"a/text", "words"}, {"numbers", transpose(matrix)}});
  const ZipArchive archive(open_file(path));
  unlink(path.c_str());

  EXPECT_EQ(archive.names(), (std::vector<std::string>{"a/text", "numbers"}));
  EXPECT_EQ(archive.size_of("numbers"), 6);
  EXPECT_EQ(archive.size_of("text"), std::nullopt);
  EXPECT_EQ(archive.text("a/text", 5), "words");
  EXPECT_EQ(archive.array("numbers", {6}, Dtype::uint8).to_vector<int>(),
            (std::vector<int>{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(archive.array("numbers", {6}, Dtype::bool_).to_vector<int>(),
            (std::vector<int>{0, 1, 1, 1, 1, 1}));
  EXPECT_THROW(archive.text("a/text", 4), FileError);
  EXPECT_THROW(archive.text("text", 5), FileError);
  EXPECT_THROW(archive.array("numbers", {1}, Dtype::int32), FileError);
}

}  // namespace
}  // namespace treadle
