#include "braze/passes/passes.h"

namespace braze {

void runPasses(Fusion& fusion, const Target& target) {
  // First, so that nothing later meets a size of 0.
  removeEmpty(fusion);
  // Before those that match patterns, which an idle view would hide.
  simplifyShapes(fusion);
  canonicalizeMatmuls(fusion, target);
  chooseReductionForms(fusion);
  pinRoundings(fusion);
  // After that, since its maximum compares nothing.
  pickFromProducts(fusion, target);
  // Last: the others add tensors. A reshape around a matmul needs no pass, since kernels index through views.
  assignStorage(fusion);
}

}  // namespace braze
