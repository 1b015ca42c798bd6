// Rows that lie across their input's memory and along their output's.
#include "support/fixture.h"

namespace braze::test {
namespace {

TensorView* rowMajor(TensorView* matrix) { return strideOrder(matrix, {1, 0}); }

class TransposedRowsTest : public BackendTest {
 protected:
  TransposedRowsTest() { shimGpu().processors = 2; }

  // Too many for a gather.
  int64_t manyRowsOf(int64_t length) const {
    const int64_t bytes = backend() == Backend::Cuda ? 2'000'000 : 70'000;
    return bytes / 2 / length + 41;
  }

  void checkStaged(SchedulerType scheduler, const Tensors& inputs, const Definition& definition) {
    const Outcome outcome = check(inputs, definition);
    EXPECT_EQ(outcome.schedulers().back(), onGpu() ? scheduler : Transpose);
    if (!onGpu()) return;
    EXPECT_EQ(outcome.report.launches, 1);
    EXPECT_TRUE(mentions(outcome.parameters(), {"rows transposed in shared memory"}));
  }
};
BRAZE_INSTANTIATE(TransposedRowsTest, kAllBackends);

TEST_P(TransposedRowsTest, ASoftmaxOfAnyLength) {
  for (const int64_t length : {17, 64, 130, 556, 1501}) {
    checkStaged(Normalization, {randn({length, manyRowsOf(length)}, BFloat16)},
                OUTPUTS(rowMajor(castOp(BFloat16, softmax(transpose(x[0]), 1)))));
  }
}

TEST_P(TransposedRowsTest, ANormOverChannelsBetweenOtherInputs) {
  const int64_t width = manyRowsOf(int64_t{96} * 3 * 5);
  const Tensors inputs{randn({3, 96, 5, width}), randn({3, 96, 5, width}, Half), randn({3, 5, width, 96}), randn({96})};
  checkStaged(Normalization, inputs, [](const TensorViews& x) {
    TensorView* total = add(permute(add(x[0], x[1]), {0, 2, 3, 1}), x[2]);
    return TensorViews{strideOrder(layerNorm(total, 1, x[3], x[3]), {3, 2, 1, 0}), mean(total, {3})};
  });
}

TEST_P(TransposedRowsTest, ARunningSum) {
  for (const int64_t length : {35, 700})
    checkStaged(Scan, {randn({length, manyRowsOf(length)})}, OUTPUTS(rowMajor(cumsum(transpose(x[0]), 1))));
}

TEST_P(TransposedRowsTest, FewAreGathered) {
  const Outcome outcome = checkAs(Normalization, {randn({160, 21})}, OUTPUTS(rowMajor(softmax(transpose(x[0]), 1))));
  EXPECT_TRUE(outcome.parameters().starts_with("inner")) << outcome.parameters();
}

}  // namespace
}  // namespace braze::test
