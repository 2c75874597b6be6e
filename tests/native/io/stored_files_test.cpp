// tests/data/checkpoint_1.safetensors must keep opening, so it is never written again. It holds a
// Linear(2, 1) after one step of Adam from ones, with the gradients (1, -2) and 4, and the seed 7.

#include "support.h"
#include "treadle/nn.h"
#include "treadle/optim/optimizer.h"

namespace treadle::test {
namespace {

TEST(StoredFiles, TrainingGoesOnFromACheckpoint) {
  nn::Linear model(2, 1);
  optim::Optimizer adam(optim::Adam{.bias_correction = true}, 0.25);
  const Metadata metadata =
      optim::load_checkpoint(TREADLE_TEST_DATA "/checkpoint_1.safetensors", model, adam);
  EXPECT_EQ(metadata, (Metadata{{"epoch", "1"}}));
  EXPECT_EQ(adam.step().item<int>(), 1);
  EXPECT_EQ(random::state().to_vector<Index>(), random::key(7).to_vector<Index>());

  // Only with the stored moments does the same gradient move each value by the rate once more.
  adam.update(model, {{"weight", Array::from<float>({1, -2}, Shape{1, 2})},
                      {"bias", Array::from<float>({4})}});
  const NamedArrays parameters = model.parameters();
  const std::vector<float> weight = parameters.at("weight").to_vector<float>();
  EXPECT_NEAR(weight[0], 0.5, 1e-4);
  EXPECT_NEAR(weight[1], 1.5, 1e-4);
  EXPECT_NEAR(parameters.at("bias").item<float>(), 0.5, 1e-4);
}

}  // namespace
}  // namespace treadle::test
