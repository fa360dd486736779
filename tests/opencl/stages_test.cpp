// Stages are functions: two of them, of different formats, run one after the other within one kernel.
#include "opencl/lowering.h"
#include "opencl/matvec_shape.h"
#include "tested_device.h"

namespace clove::test {
namespace {

using namespace opencl;
using steps::Projection;

// One work-group takes all tiles, so a barrier stands in for the end of a launch.
constexpr std::string_view kChain = R"(
#define STAGES_ONLY
#include "encode.cl"
#include "matvec.cl"

INLINE void project(Projection step, global const uint4* weights, global const uint4* input, Output out,
                    local MatvecScratch* scratch) {
  const Operands operands = {.weights = weights, .tiles = out.blocks, .input = input};
  const Routed unrouted = {0};
  for (uint tile = 0; tile < out.blocks; ++tile) {
    matvec_stage(step, operands, unrouted, out, tile, 0, scratch);
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  }
}

KERNEL void chain(global float4* input, global const uint4* first_weights, global const uint4* second_weights,
                  global uint4* encoded_input, global uint4* hidden, global float4* result) {
  local MatvecScratch scratch;
  const Projection first = FIRST;
  const Projection second = SECOND;
  const Output for_first = {.needs = {.encoding = first.encoding}, .encoded = encoded_input, .blocks = 8};
  const Output for_second = {.needs = {.encoding = second.encoding}, .encoded = hidden, .blocks = 3};
  const Output for_host = {.needs = {.values = true}, .values = result, .blocks = 2};
  encode_stage(input, for_first, 0, 0, &scratch.lanes);
  barrier(CLK_GLOBAL_MEM_FENCE);
  project(first, first_weights, encoded_input, for_second, &scratch);
  project(second, second_weights, hidden, for_host, &scratch);
})";

Initializer constants_of(const steps::Step& step) {
  const steps::Matrix& matrix = std::get<Projection>(step.operation).parts.front().weights;
  return Initializer()
      .set("first", describe(steps::PackedLayout(matrix.format, matrix.row_length)))
      .set("input_length", matrix.row_length)
      .set("encoding", describe(Encoding{.codes = true}));
}

TEST(Stages, TwoFormatsChainInOneProgram) {
  RandomWeights random;
  const std::vector<float> input = random.vector(256);
  steps::Model model = model_reading(random.table(input, 256));
  append(model, Projection{.parts = {{random.matrix(gguf::Format::q6_k, 96, 256)}}}, 96);
  append(model, Projection{.parts = {{random.matrix(gguf::Format::q4_0, 64, 96)}}}, 64);

  Device device(test_options().profile, false);
  Arena arena(device);
  Weights weights(device, arena, model, {true, true, true});
  weights.upload({}, ignore_progress);
  std::deque<Buffer> buffers;
  for (int i = 0; i < 4; ++i) buffers.emplace_back(device, "a test").reserve(input.size() * sizeof(float));
  buffers[0].write(0, input.data(), input.size() * sizeof(float));

  ProgramSpec spec("chain", 64);
  define_combines(spec);
  define_formats(spec, false);
  define_routing(spec, std::get<Projection>(model.steps[1].operation));
  define_matvec(spec.define("CHOOSES", false), {.slices = 8, .runs = 8});
  spec.define("FIRST", constants_of(model.steps[1])).define("SECOND", constants_of(model.steps[2]));
  spec.code = kChain;
  spec.capabilities = device.profile().capabilities;
  KernelStore store({}, device.profile(), ignore_log);
  Programs programs(device, store, ignore_log);
  programs.build({spec}, ignore_progress);
  const Owned<cl_kernel> kernel = programs.make_kernel(spec);
  cl_uint index = 0;
  for (cl_mem memory :
       {buffers[0].handle(), weights.of(1).pieces->front().buffer.handle(),
        weights.of(2).pieces->front().buffer.handle(), buffers[1].handle(), buffers[2].handle(), buffers[3].handle()}) {
    ASSERT_EQ(api().clSetKernelArg(kernel.get(), index++, sizeof(cl_mem), &memory), CL_SUCCESS);
  }
  const size_t threads = spec.group_size;
  ASSERT_EQ(
      api().clEnqueueNDRangeKernel(device.queue(), kernel.get(), 1, nullptr, &threads, &threads, 0, nullptr, nullptr),
      CL_SUCCESS);

  std::vector<float> result(64);
  buffers[3].read(0, result.data(), result.size() * sizeof(float));
  EXPECT_TRUE(is_close({{result.begin(), result.end()}}, Rig(model).expected(consecutive(1)), 2 * kInt8Noise));
}

}  // namespace
}  // namespace clove::test
