// Writes the logits that llama.cpp computes on the CPU for every position of a
// token sequence, as raw float32 [tokens, vocabulary].
// Usage: peer_logits MODEL.gguf ID,ID,... KV_TYPE OUT.f32   (KV_TYPE: f32, f16, q8_0, q4_0)
#include <llama.h>

#include <fstream>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  if (argc != 5) {
    std::cerr << "usage: peer_logits MODEL.gguf ID,ID,... KV_TYPE OUT.f32\n";
    return 2;
  }
  std::vector<llama_token> tokens;
  std::istringstream ids(argv[2]);
  for (std::string id; std::getline(ids, id, ',');) tokens.push_back(std::stoi(id));
  const int count = static_cast<int>(tokens.size());
  const std::map<std::string, ggml_type> kv_types = {
      {"f32", GGML_TYPE_F32}, {"f16", GGML_TYPE_F16}, {"q8_0", GGML_TYPE_Q8_0}, {"q4_0", GGML_TYPE_Q4_0}};
  const ggml_type kv_type = kv_types.at(argv[3]);

  llama_log_set(
      [](ggml_log_level level, const char* text, void*) {
        if (level == GGML_LOG_LEVEL_ERROR) std::cerr << text;
      },
      nullptr);
  llama_backend_init();
  llama_model_params model_params = llama_model_default_params();
  model_params.n_gpu_layers = 0;
  llama_model* model = llama_model_load_from_file(argv[1], model_params);
  if (model == nullptr) return 1;

  llama_context_params params = llama_context_default_params();
  params.n_ctx = params.n_batch = count + 256;
  params.n_ubatch = 16;  // below the size at which BLAS takes over with float activations
  params.n_threads = params.n_threads_batch = 2;
  params.type_k = params.type_v = kv_type;
  params.flash_attn_type = kv_type == GGML_TYPE_F32 ? LLAMA_FLASH_ATTN_TYPE_DISABLED : LLAMA_FLASH_ATTN_TYPE_ENABLED;
  llama_context* context = llama_init_from_model(model, params);
  if (context == nullptr) return 1;

  llama_batch batch = llama_batch_init(count, 0, 1);
  batch.n_tokens = count;
  for (int i = 0; i < count; ++i) {
    batch.token[i] = tokens[i];
    batch.pos[i] = i;
    batch.n_seq_id[i] = 1;
    batch.seq_id[i][0] = 0;
    batch.logits[i] = 1;
  }
  if (llama_decode(context, batch) != 0) return 1;

  const auto row_bytes =
      static_cast<std::streamsize>(llama_vocab_n_tokens(llama_model_get_vocab(model)) * sizeof(float));
  std::ofstream out(argv[4], std::ios::binary);
  for (int i = 0; i < count; ++i) out.write(reinterpret_cast<const char*>(llama_get_logits_ith(context, i)), row_bytes);
  return out.flush() ? 0 : 1;
}
