// Plans for a part of a GPU, which runs only small clusters or none.
#include <regex>

#include "support/fixture.h"

namespace braze::test {
namespace {

int largestClusterIn(const Report& report) {
  const std::regex pattern(R"((?:clusters of|multicast|split-K|split|whole rows in) (\d+))");
  int largest = 1;
  for (const SegmentReport& segment : report.segments) {
    const std::string& text = segment.parameters;
    for (std::sregex_iterator match(text.begin(), text.end(), pattern); match != std::sregex_iterator(); ++match)
      largest = std::max(largest, std::stoi((*match)[1]));
  }
  return largest;
}

void expectClustersThatRun(const Tensors& inputs, const Definition& definition) {
  const auto largestOn = [&](const DeviceInfo& gpu) {
    return largestClusterIn(defineFusion(inputs, definition)
                                .explain(argumentsOf(inputs), {OptionSet<EnableOption>::parse("fuse_matmul")}, gpu));
  };
  DeviceInfo gpu = DeviceInfo::h100();
  EXPECT_GT(largestOn(gpu), 2);
  gpu.resident_clusters = {{132, 66}};
  EXPECT_LE(largestOn(gpu), 2);
  gpu.resident_clusters = {{132}};
  EXPECT_EQ(largestOn(gpu), 1);
}

Tensor halves(const Shape& shape) { return describedOnGpu(shape, Half); }

TEST(ClustersTest, LongRows) { expectClustersThatRun({describedOnGpu({512, 65536})}, OUTPUTS(softmax(x[0], 1))); }

TEST(ClustersTest, ADeepMatmul) {
  expectClustersThatRun({halves({128, 4096}), halves({512, 4096})}, OUTPUTS(relu(linear(x[0], x[1], nullptr))));
}

TEST(ClustersTest, AttentionOverManyKeys) {
  expectClustersThatRun({halves({8, 64, 64}), halves({8, 64, 4096}), halves({8, 4096, 64})},
                        OUTPUTS(matmul(castOp(Half, softmax(matmul(x[0], x[1]), 2)), x[2])));
}

TEST(ClustersTest, WholeRowsAfterAMatmul) {
  expectClustersThatRun({halves({16384, 256}), halves({256, 1024})}, OUTPUTS(softmax(matmul(x[0], x[1]), 1)));
}

}  // namespace
}  // namespace braze::test
