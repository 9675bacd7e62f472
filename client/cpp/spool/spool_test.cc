#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cpp/spool/folder.h"
#include "client/cpp/spool/reader.h"
#include "client/cpp/spool/writer.h"
#include "status/test_macros.h"

namespace outfeed {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

// Each record of the batches "b1" to "b9" has this many bytes.
constexpr size_t kRecordBytes = kRecordHeaderBytes + 2;

std::string ReadFile(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

void WriteFile(const fs::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

SpoolHeader Header() {
  SpoolHeader header = {.server = "127.0.0.1:7411"};
  header.writer.set_id(std::string(32, 'a'));
  header.writer.set_run("tests/spool");
  return header;
}

class SpoolTest : public testing::Test {
 protected:
  SpoolTest() { fs::remove_all(root_); }

  void Append(uint64_t first, uint64_t last) {
    for (uint64_t number = first; number <= last; ++number) {
      ASSERT_OK(writer_.Append(RecordType::kBatch, number, absl::StrCat("b", number)));
    }
  }

  void AppendEnd(uint64_t number) {
    v1::End end;
    end.set_outcome(v1::OUTCOME_FINISHED);
    ASSERT_OK(writer_.Append(RecordType::kEnd, number, end.SerializeAsString()));
  }

  // What a server that needs `number` next would be sent.
  std::vector<std::string> Sent(uint64_t number = 1, bool writer_is_dead = true) {
    std::vector<std::string> sent;
    while (true) {
      const Outgoing next = reader_.Read(number, writer_is_dead).value();
      if (const auto* bytes = std::get_if<BatchBytes>(&next)) {
        sent.push_back(**bytes);
        ++number;
      } else if (const auto* skip = std::get_if<v1::Skip>(&next)) {
        sent.push_back(absl::StrCat("skip ", skip->first_number(), "-", skip->last_number()));
        number = skip->last_number() + 1;
      } else {
        if (const auto* end = std::get_if<v1::End>(&next)) {
          sent.emplace_back(end->outcome() == v1::OUTCOME_LOST ? "lost" : "finished");
        }
        return sent;
      }
    }
  }

  const fs::path root_ = fs::path(testing::TempDir()) / "spool";
  const SpoolFolder folder_ = SpoolFolder::Of(root_, Header().writer);
  SpoolWriter writer_{folder_, Header(), /*sends=*/true, /*segment_bytes=*/3 * kRecordBytes};
  SpoolReader reader_{folder_};
};

TEST_F(SpoolTest, GivesWhatTheServerLacksFromAnyNumber) {
  Append(1, 7);
  AppendEnd(8);
  EXPECT_THAT(*folder_.Segments(), ElementsAre(1, 4, 7));
  EXPECT_THAT(Sent(5), ElementsAre("b5", "b6", "b7", "finished"));
  EXPECT_THAT(Sent(8), ElementsAre("finished"));
  EXPECT_THAT(Sent(3), ElementsAre("b3", "b4", "b5", "b6", "b7", "finished"));
}

TEST_F(SpoolTest, AnEmptySegmentShowsThatBatchesCameBeforeIt) {
  Append(1, 2);
  WriteFile(folder_.SegmentPath(5), "");
  EXPECT_THAT(Sent(), ElementsAre("b1", "b2", "skip 3-4", "lost"));
}

TEST_F(SpoolTest, FollowsALivingWriterAcrossSegmentsAndTrims) {
  for (uint64_t number = 1; number <= 9; ++number) {
    EXPECT_THAT(Sent(number, /*writer_is_dead=*/false), IsEmpty());
    Append(number, number);
    EXPECT_THAT(Sent(number, /*writer_is_dead=*/false), ElementsAre(absl::StrCat("b", number)));
    if (number % 4 == 0) writer_.Trim(number);
  }
  EXPECT_THAT(*folder_.Segments(), ElementsAre(9));
  EXPECT_EQ(writer_.bytes(), kRecordBytes);
}

TEST_F(SpoolTest, HalfWrittenRecordOfALivingWriterIsReadOnceWhole) {
  Append(1, 2);
  const std::string whole = ReadFile(folder_.SegmentPath(1));
  WriteFile(folder_.SegmentPath(1), whole.substr(0, whole.size() - 1));
  EXPECT_THAT(Sent(1, /*writer_is_dead=*/false), ElementsAre("b1"));
  WriteFile(folder_.SegmentPath(1), whole);
  EXPECT_THAT(Sent(2, /*writer_is_dead=*/false), ElementsAre("b2"));
}

TEST_F(SpoolTest, TailTornAtAnyByteCostsOnlyThatRecord) {
  Append(1, 2);
  const std::string whole = ReadFile(folder_.SegmentPath(1));
  for (size_t size = kRecordBytes; size < whole.size(); ++size) {
    WriteFile(folder_.SegmentPath(1), whole.substr(0, size));
    EXPECT_THAT(Sent(), ElementsAre("b1", "lost")) << size;
  }
}

TEST_F(SpoolTest, TailOfZerosIsNoGap) {
  Append(1, 2);
  WriteFile(folder_.SegmentPath(1), ReadFile(folder_.SegmentPath(1)) + std::string(100'000, '\0'));
  EXPECT_THAT(Sent(), ElementsAre("b1", "b2", "lost"));
}

TEST_F(SpoolTest, AnyFlippedBitCostsOnlyItsRecordAndIsAGap) {
  Append(1, 6);
  for (const uint64_t segment : {1, 4}) {
    const std::string whole = ReadFile(folder_.SegmentPath(segment));
    for (size_t bit = 0; bit < 8 * whole.size(); ++bit) {
      std::string damaged = whole;
      damaged[bit / 8] ^= static_cast<char>(1 << bit % 8);
      WriteFile(folder_.SegmentPath(segment), damaged);
      std::vector<std::string> expected = {"b1", "b2", "b3", "b4", "b5", "b6", "lost"};
      const uint64_t victim = segment + bit / 8 / kRecordBytes;
      expected[victim - 1] = absl::StrCat("skip ", victim, "-", victim);
      ASSERT_EQ(Sent(), expected) << "bit " << bit << " of segment " << segment;
    }
    WriteFile(folder_.SegmentPath(segment), whole);
  }
}

TEST_F(SpoolTest, RecordsAreFoundAgainAfterJunkOfAnyLength) {
  Append(1, 2);
  const std::string whole = ReadFile(folder_.SegmentPath(1));
  std::seed_seq seed = {1};
  std::mt19937 random(seed);
  for (const size_t length : {1, 27, 65'500, 65'520, 65'535, 65'536, 200'000}) {
    std::string junk(length, '\0');
    std::ranges::generate(junk, [&] { return static_cast<char>(random()); });
    WriteFile(folder_.SegmentPath(1), std::string(whole).insert(kRecordBytes, junk));
    EXPECT_THAT(Sent(), ElementsAre("b1", "b2", "lost")) << length;
  }
}

TEST_F(SpoolTest, MissingSegmentsAndUnwrittenBatchesAreGaps) {
  Append(1, 7);
  AppendEnd(10);
  folder_.RemoveSegment(4);
  EXPECT_THAT(Sent(3), ElementsAre("b3", "skip 4-6", "b7", "skip 8-9", "finished"));
}

TEST_F(SpoolTest, TallyStandsInForTheEndAndTheBatchesThatCouldNotBeWritten) {
  Append(1, 2);
  const fs::path path = folder_.path() / "tally";
  EXPECT_EQ(ReadFile(path), std::string(8192, '\0'));
  EXPECT_THAT(Sent(), ElementsAre("b1", "b2", "lost"));

  SpoolTally tally = {.last_number = 5};
  tally.end.set_message(std::string(4096, 'x'));
  tally.end.mutable_logged()->set_points(77);
  ASSERT_OK(folder_.WriteTally(tally));
  EXPECT_EQ(fs::file_size(path), 8192);
  EXPECT_THAT(Sent(), ElementsAre("b1", "b2", "skip 3-5", "finished"));
  EXPECT_THAT(Sent(6), ElementsAre("finished"));
  EXPECT_THAT(Sent(1, /*writer_is_dead=*/false), ElementsAre("b1", "b2"));
  EXPECT_EQ(std::get<v1::Skip>(*reader_.Read(4, /*writer_is_dead=*/true)).logged().points(), 77);

  WriteFile(path, ReadFile(path).replace(100, 1, "y"));
  EXPECT_THAT(Sent(), ElementsAre("b1", "b2", "lost"));
}

TEST_F(SpoolTest, UnknownRecordTypeIsIgnored) {
  Append(1, 1);
  ASSERT_OK(writer_.Append(RecordType{99}, 1, "from the future"));
  Append(2, 2);
  EXPECT_THAT(Sent(), ElementsAre("b1", "b2", "lost"));
}

TEST_F(SpoolTest, UnreadableSegmentIsAnErrorAndNotAGap) {
  Append(1, 3);
  fs::resize_file(folder_.SegmentPath(1), 0);
  fs::create_symlink(folder_.SegmentPath(2), folder_.SegmentPath(2));
  EXPECT_FALSE(reader_.Read(1, /*writer_is_dead=*/true).ok());
}

TEST_F(SpoolTest, LocksAreHeldUntilTheWriterCloses) {
  ASSERT_OK(writer_.Open());
  EXPECT_EQ(folder_.TryLockForSending().value(), nullptr);
  EXPECT_EQ(folder_.TryLockForWriting().value(), nullptr);
  writer_.Close();
  EXPECT_NE(folder_.TryLockForSending().value(), nullptr);
  EXPECT_NE(folder_.TryLockForWriting().value(), nullptr);
}

TEST_F(SpoolTest, NewerFormatIsRefusedByName) {
  ASSERT_OK(writer_.Open());
  EXPECT_EQ(folder_.ReadHeader()->writer.run(), "tests/spool");
  ASSERT_OK((*RecordFile::Open(folder_.path() / "header", RecordFile::Mode::kReplace))
                ->Append(RecordType::kWriter, 2, ""));
  EXPECT_THAT(folder_.ReadHeader(), FailsWith(absl::StatusCode::kUnimplemented, "spool format 2"));
}

TEST_F(SpoolTest, RemovingLeavesOtherFilesAlone) {
  Append(1, 4);
  WriteFile(folder_.path() / "notes.seg", "mine");
  folder_.Remove();
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_.path()), {}), 1);
  fs::remove(folder_.path() / "notes.seg");
  folder_.Remove();
  EXPECT_TRUE(fs::is_empty(root_));
}

TEST_F(SpoolTest, OnlyOldEmptySpoolFoldersAreClearedAway) {
  const fs::path old = root_ / std::string(32, 'b') / std::string(32, 'b');
  const fs::path young = root_ / std::string(32, 'c') / std::string(32, 'c');
  const fs::path foreign = root_ / "photos" / "empty";
  for (const fs::path& path : {old, young, foreign}) fs::create_directories(path);
  for (const fs::path& path : {old, foreign}) {
    fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::hours(2));
  }
  EXPECT_THAT(*SpoolFolder::FindAll(root_), IsEmpty());
  EXPECT_FALSE(fs::exists(old));
  EXPECT_TRUE(fs::exists(young) && fs::exists(foreign));
}

}  // namespace
}  // namespace outfeed
