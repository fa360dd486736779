// One model that takes each skeleton and small kernel, for the runtimes that compile too slowly for all tests.
#include "reopened.h"

namespace clove::test {
namespace {

using gguf::Format;
using steps::Projection;
using steps::Role;

using EachKernel = Reopened;

TEST_F(EachKernel, PassesTheSelfCheck) {
  steps::Attention attention = {
      .heads = 2, .kv_heads = 1, .head_size = 32, .formats = {Format::q8_0, Format::f16}, .score_scale = 0.2F};
  attention.rope.frequencies.assign(16, 0.01);
  model = model_reading(random.matrix(Format::q4_0, 300, 128, 11));
  append(model, attention, 64);
  const steps::Linear half = {random.experts(Format::mxfp4, 64, 32, 64)};
  steps::Routing routing = {.scores = 1, .used = 2};
  append(model, Projection{.parts = {half, half}, .combine = steps::Combine::swiglu, .routing = routing}, 64);
  routing.fan = steps::Fan::in;
  append(model, Projection{.parts = {{random.experts(Format::q5_1, 64, 128, 32)}}, .routing = routing}, 128);
  model.steps.push_back(
      {"residual", steps::Residual{.terms = {{3}}, .norm = {random.vector(128), 1e-5F}, .output = 0}});
  model.tail = model.steps.size();

  std::string kernels;
  options.report = [&](const opencl::Finding& finding) { kernels += finding.kernels + ", "; };
  options.falls_back = false;
  options.tuning.value().attention.unsplit_values = 1;
  capacity = {.context = 400, .micro_batch = 20};
  kept.cache_folder.clear();
  bool reads_images = false;
  layer.on_source = [&](std::string& source) { reads_images |= source.contains("READS_IMAGE 1"); };
  Rig rig = open();
  rig.backend().prepare(Role::decode, 1, 0, ignore_progress);
  rig.backend().prepare(Role::prefill, 20, 0, ignore_progress);
  for (const char* kernel : {"embed", "attend_decode", "merge_splits", "store_cache", "matvec", "route", "sort_pairs",
                             "matmul", "sum_experts", "residual", "sum_up_logits", "pick"})
    EXPECT_THAT(kernels, testing::HasSubstr(kernel));
  EXPECT_EQ(reads_images, options.tuning.value().images != 0);
}

}  // namespace
}  // namespace clove::test
