#include "rig.h"

namespace clove::test {
namespace {

using steps::Residual;
using steps::Role;

struct Residuals : testing::Test {
  static constexpr uint32_t kColumns = 19;

  // Value 0 is the stream, and 1 and 2 are branches, of which the first is far past the range of f16.
  void expect_both_roles(const Residual& step, uint32_t width) {
    const auto table = [&](float deviation) {
      return random.table(random.vector(size_t{kColumns} * width, 0, deviation), width);
    };
    steps::Model model = model_reading(table(1));
    model.widths = {width, width, width};
    model.steps.push_back({"first", steps::Embedding{table(1e6F), 1}});
    model.steps.push_back({"second", steps::Embedding{table(0.01F), 2}});
    model.steps.push_back({"tested", step});
    model.tail = model.steps.size();
    Rig rig(model);
    EXPECT_TRUE(rig.agrees(Role::decode, consecutive(3), kFloatNoise));
    EXPECT_TRUE(rig.agrees(Role::prefill, consecutive(kColumns), kFloatNoise));
  }

  steps::RmsNorm norm(uint32_t length, float epsilon) { return {random.vector(length, 1, 0.3F), epsilon}; }

  RandomWeights random;
};

TEST_F(Residuals, NormsTwoTermsAndTheirSum) {
  expect_both_roles({{{1, norm(1100, 1e-6F)}, {2, norm(1100, 1e-4F)}}, norm(1100, 0.1F), 0.7F}, 1100);
}

TEST_F(Residuals, NormsEachStretch) { expect_both_roles({{{2}}, norm(96, 1e-4F)}, 288); }

}  // namespace
}  // namespace clove::test
