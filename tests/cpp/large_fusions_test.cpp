// Fusions with very many ops.
#include <pthread.h>

#include "support/fixture.h"

namespace braze::test {
namespace {

// A frame for each op would overflow it.
void runOnASmallStack(std::function<void()> work) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{1} << 20);
  pthread_t thread;
  const auto run = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  ASSERT_EQ(pthread_create(&thread, &attributes, run, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(LargeFusionsTest, AChainOfAHundredThousandOpsRuns) {
  runOnASmallStack([] {
    const Tensor input = Tensor::fromValues({3}, {1, 2, 3}, Float);
    FusionDefinition fusion = defineFusion({input}, [](const TensorViews& x) {
      TensorView* value = x[0];
      for (int op = 0; op < 100'000; ++op) value = add(value, 1);
      return TensorViews{value};
    });
    const size_t kernels_before = countKernels();
    EXPECT_EQ(fusion.execute({input})[0].values(), (Values{100'001, 100'002, 100'003}));
    EXPECT_EQ(fusion.executorCache().getMostRecentKernelRuntime()->schedulers(), Schedulers(625, PointWise));
    EXPECT_LE(countKernels() - kernels_before, 1);
  });
}

// The segmenter joins many ops at once where it can, and must find its way back where that was wrong.
TEST(LargeFusionsTest, OnePartThatCannotBeOneKernelLeavesTheOthersWhole) {
  const Tensors inputs{describedOnGpu({512, 512}), describedOnGpu({300, 700})};
  const Report report = defineFusion(inputs, OUTPUTS(softmax(softmax(x[0], 0), 1), softmax(exp(x[1]), 1)))
                            .explain(argumentsOf(inputs), {}, DeviceInfo::h100());
  EXPECT_EQ(report.schedulers(), (Schedulers{Reduction, Normalization, Normalization})) << toString(report);
}

}  // namespace
}  // namespace braze::test
