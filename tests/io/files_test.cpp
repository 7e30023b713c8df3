#include "io/bytes/files.hpp"

#include "support/checks.hpp"

namespace syncyte::test {
namespace {

TEST(PendingFile, ReplacesTheOldFileOnlyWhenCommitted) {
  const TemporaryFolder folder;
  const auto path = folder.write("result", "old");
  for (const bool commit : {false, true}) {
    {
      PendingFile file(path);
      write_text_file(file.path(), "longer");
      if (commit) file.commit();
    }
    EXPECT_EQ(std::filesystem::file_size(path), commit ? 6 : 3);
    EXPECT_FALSE(std::filesystem::exists(PendingFile::temporary_name(path)));
  }
}

TEST(Files, ALackOfRoomNamesTheOption) {
  const TemporaryFolder folder;
  EXPECT_THAT([&] { require_room(folder.path(), Index{1} << 60, "--scratch"); },
              refuses("give another --scratch"));
}

}  // namespace
}  // namespace syncyte::test
