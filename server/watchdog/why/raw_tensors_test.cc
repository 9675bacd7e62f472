#include "server/watchdog/why/raw_tensors.h"

#include "server/watchdog/testing/stored_run.h"
#include "server/watchdog/why/recent_tensors.h"

namespace outfeed::watchdog {
namespace {

class RawTensorsTest : public StoredRunTest {
 protected:
  static Elements Bytes(int64_t step, size_t size, bool offending) {
    Elements elements = {.bytes = std::string(size, static_cast<char>(step))};
    v1::RawTensor& tensor = *elements.kept.mutable_tensor();
    tensor.set_id(offending ? OffenderId({}, step, 0) : RecentId(step, {}, step, 0));
    tensor.set_step(step);
    tensor.set_dtype(v1::D_TYPE_UINT8);
    tensor.add_shape(size);
    tensor.set_size_bytes(size);
    tensor.set_offending(offending);
    return elements;
  }

  std::vector<int64_t> KeptSteps() {
    const std::vector<v1::RawTensor> kept = ListRawTensors(store_, run_id_).value();
    std::vector<int64_t> steps;
    steps.reserve(kept.size());
    for (const v1::RawTensor& tensor : kept) steps.push_back(tensor.step());
    return steps;
  }
};

TEST_F(RawTensorsTest, EarliestEightOffendersStayInWhateverOrderTheyCome) {
  for (const int step : {9, 3, 11, 0, 5, 7, 1, 10, 2, 3, 8, 4, 6}) {
    ASSERT_OK(KeepOffenders(store_, run_id_, {Bytes(step, 4, true)}));
  }
  EXPECT_THAT(KeptSteps(), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
}

TEST_F(RawTensorsTest, LatestStayWithinTheirBytesAndDisplaceNoOffender) {
  ASSERT_OK(KeepOffenders(store_, run_id_, {Bytes(0, 10'000, true)}));
  std::atomic<int64_t> held = 0;
  RecentTensors recent(30'000, held);
  for (int step = 1; step <= 10; ++step) {
    recent.Add({Bytes(step, 10'000, false)});
    if (step % 2 == 0) {
      ASSERT_OK(recent.Flush(store_, run_id_));
    }
  }
  EXPECT_THAT(KeptSteps(), ElementsAre(0, 10, 9, 8));
  EXPECT_EQ(held, 0);
}

// The header is what numpy.save writes for numpy.zeros(600_000, numpy.uint8).
TEST_F(RawTensorsTest, PagesAddUpToANumPyFile) {
  const Elements elements = Bytes(7, 600'000, true);
  ASSERT_OK(KeepOffenders(store_, run_id_, {elements}));
  v1::GetRawTensorRequest request;
  request.set_id(elements.kept.tensor().id());
  std::string file;
  do {
    v1::GetRawTensorResponse page;
    ASSERT_OK(ReadRawTensor(store_, run_id_, request, page));
    file += page.npy();
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  std::string header("\x93NUMPY\x01\x00v\x00", 10);
  header += "{'descr': '|u1', 'fortran_order': False, 'shape': (600000,), }";
  header.resize(127, ' ');
  EXPECT_EQ(file.substr(0, 128), header + "\n");
  EXPECT_TRUE(file.substr(128) == elements.bytes);

  v1::GetRawTensorResponse page;
  request.set_page_token("2");
  EXPECT_THAT(ReadRawTensor(store_, run_id_, request, page),
              FailsWith(absl::StatusCode::kInvalidArgument, "page token"));
}

}  // namespace
}  // namespace outfeed::watchdog
